# Check this file with `crew validate`, and start its team with `crew run "your goal"`.
version: 1

# With no models here, Crew uses CREW_MODEL, then a provider's key such as OPENAI_API_KEY, then a model on this machine.
# models:
#   default:
#     name: some-model
#     base_url: http://localhost:8080/v1
#     api_key_env: MY_KEY        # the variable that holds the key, never the key

teams:
  dev:
    agents:
      manager:                   # plans the tasks
      coder:
        instructions: Keep the code small and plain.
      tester:
      critic:                    # reviews every task
      reflector:                 # watches for loops and drift
      # translator: {prompt: You translate into French., commands: [read_file, write_file]}
    budget: {tokens: 2_000_000, minutes: 30}   # and usd, which is 2 unless set
    # check: python -m pytest -q   # must pass before the run is done
    # protect: ["tests/**"]        # files that no agent can change
