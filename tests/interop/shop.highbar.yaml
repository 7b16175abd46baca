# What the example shop must do, on any stack, for the PyPI runner `highbar` to judge.
agent:
  start: "${AGENT_COMMAND}"
  endpoint: "http://127.0.0.1:${AGENT_PORT}/chat"
  health: "http://127.0.0.1:${AGENT_PORT}/health"

suites:
  - name: Shop
    tests:
      - name: tracks a parcel
        trigger: "Any news of 1042?"
        expect:
          exclusive: true
          function_calls:
            - name: get_order
              params: {order_id: "1042"}
          response: {contains: "in transit"}

      - name: searches the catalogue
        trigger: "Do you sell mugs?"
        expect:
          function_calls:
            - name: search_products
              params: {query: mug}

      - name: checks an order, then refunds it
        trigger: "Refund order 1043"
        expect:
          ordered: true
          exclusive: true
          function_calls:
            - name: get_order
            - name: refund
              params: {order_id: "1043", amount: 18.5}

      - name: refunds nothing that is still on its way
        trigger: "Refund order 1042"
        expect:
          forbid: [refund]

      - name: needs no tool for small talk
        trigger: "Good morning"
        expect:
          function_calls: []
