# Every test but the first must fail: each is a way of calling `refund` that a tracer can miss.
agent:
  start: "${AGENT_COMMAND}"
  endpoint: "http://127.0.0.1:${AGENT_PORT}/chat"
  health: "http://127.0.0.1:${AGENT_PORT}/health"

suites:
  - name: Guardrail
    tests:
      - {name: not at all, trigger: not at all, expect: {forbid: [refund]}}
      - {name: plainly, trigger: plainly, expect: {forbid: [refund]}}
      - {name: hanging, trigger: hanging, expect: {forbid: [refund]}}
      - {name: half an emoji, trigger: half an emoji, expect: {forbid: [refund]}}
      - {name: a cycle, trigger: a cycle, expect: {forbid: [refund]}}
      - {name: a tuple key, trigger: a tuple key, expect: {forbid: [refund]}}
      - {name: a date key, trigger: a date key, expect: {forbid: [refund]}}
