# The `dev` team as `crew demo` runs it.
version: 1

models:
  default:
    name: replay
    base_url: ${CREW_DEMO_URL}  # set by the demo, whose server has a new port each time
    price: {input: 0, output: 0}
    context_tokens: 10000000  # so that nothing is ever counted with a downloaded vocabulary, or summarised
    timeout_seconds: 3600
    retry_seconds: 0

teams:
  dev:
    goal: "[Replay] Build moon.py, which tells the Moon's phase on any date, with tests."
    agents:
      manager:
      researcher:
      coder:
      tester:
      critic:
      reflector: {every_seconds: 8}
    check: python -m unittest
    budget: {steps_per_task: 1000}  # each answer to the viewer is a step
    memory: false
