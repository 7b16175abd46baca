"""Record every LangChain and LangGraph tool call with highbar."""
