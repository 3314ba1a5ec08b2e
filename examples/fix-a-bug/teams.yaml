teams:
  fix:
    goal: The last few items of a list never get a page. Fix the bug in pages.py.
    agents: [manager, coder, critic]
    check: python3 -B -m unittest check_pages
    protect: [check_pages.py]
    memory: false
    budget: {minutes: 10}
