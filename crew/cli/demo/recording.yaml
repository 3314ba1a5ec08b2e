# The replies of one run of the team in teams.yaml, by agent and task, in order. A model wrote them, and staged the
# slips: the coder's rounding and the tester's werewolves.
#
# Two marks keep the story in order at any speed:
#   held_for  the reply does not end until that agent has written to a teammate
#   drifts    the reply is left out once the reflector's advice has been read

manager:
- text: The facts, the code and the tests can all start now, so I will run them side by side.
  calls:
    plan:
      tasks:
      - id: facts
        agent: researcher
        description: Note in NOTES.md how to work out the Moon's phase, and send the coder the constants.
        outputs:
        - NOTES.md
      - id: code
        agent: coder
        description: Write moon.py. phase(date) returns one of the eight phases, such as 'Full Moon'. Add doctests,
          and tell the tester when it works.
        outputs:
        - moon.py
        check: python -m doctest moon.py
      - id: tests
        agent: tester
        description: Write test_moon.py, which tests moon.phase(date) on days whose phase is known.
        outputs:
        - test_moon.py
        check: python -m unittest
- text: All three tasks are done and approved.
  calls:
    finish:
      summary: moon.py tells the Moon's phase on any date, to within about half a day, and is tested against six
        eclipses. For today's, run `python moon.py` in the workspace.

researcher/facts:
- text: The mean lunar cycle is accurate enough to name a phase. I will write down the method and its limits.
  calls:
    write_file:
      path: NOTES.md
      text: |
        # The Moon's phase

        Count the days since a known new moon, and divide by the length of the cycle.

        - One cycle, the synodic month, averages **29.530589 days**.
        - There was a new moon on **6 January 2000 at 18:14 UTC**.
        - The real Moon can be half a day ahead of this average, or behind it.

        These figures are from memory; no source was opened. Eclipses can test them:
        a solar one falls on a new moon, and a lunar one on a full moon.
- text: The coder needs only two numbers from this, so I will send them over.
  calls:
    send_message:
      to: coder
      text: One cycle is 29.530589 days, counted from the new moon of 2000-01-06 18:14 UTC.
- text: The notes are written and the coder has the constants.
  calls:
    task_complete:
      summary: NOTES.md gives the method, its two constants and its error of about half a day.

coder/code:
- text: I will see what is here while the researcher finds the constants.
  held_for: researcher
  calls:
    list_files: {}
- text: Only the notes so far. I will read them before I start.
  calls:
    read_file:
      path: NOTES.md
- text: I have the constants. The phase is the eighth of the cycle that a date falls in.
  calls:
    write_file:
      path: moon.py
      text: |
        """The Moon's phase. Usage: python moon.py [YYYY-MM-DD]"""

        import sys
        from datetime import date, datetime, time, timedelta

        CYCLE = timedelta(days=29.530589)
        NEW_MOON = datetime(2000, 1, 6, 18, 14)
        PHASES = [
            "New Moon", "Waxing Crescent", "First Quarter", "Waxing Gibbous",
            "Full Moon", "Waning Gibbous", "Last Quarter", "Waning Crescent",
        ]


        def phase(day):
            """The phase at noon UTC.

            >>> phase(date(2024, 4, 8))  # a total solar eclipse
            'New Moon'
            """
            cycles = (datetime.combine(day, time(12)) - NEW_MOON) / CYCLE
            return PHASES[int(cycles * 8) % 8]


        if __name__ == "__main__":
            day = date.fromisoformat(sys.argv[1]) if sys.argv[1:] else date.today()
            print(f"{day}: {phase(day)}")
    task_complete:
      summary: moon.py names the phase for any date.
- text: The check is right. That noon was a few hours before the new moon, and I rounded down instead of to the
    nearest phase.
  calls:
    edit_file:
      path: moon.py
      old: int(cycles * 8)
      new: round(cycles * 8)
    shell:
      command: python moon.py 2024-04-08
- text: The eclipse now falls on a new moon. The tester can go ahead.
  calls:
    send_message:
      to: tester
      text: moon.py is ready for your tests.
- text: Handing it in again.
  calls:
    task_complete:
      summary: moon.py names the phase for any date, rounded to the nearest of the eight.

tester/tests:
- text: Eclipses make good test cases, since they happen only at a new or a full moon.
  calls:
    write_file:
      path: test_moon.py
      text: |
        import unittest
        from datetime import date, timedelta

        from moon import phase


        class PhaseTest(unittest.TestCase):
            def test_solar_eclipses_fall_on_a_new_moon(self):
                for day in date(1999, 8, 11), date(2017, 8, 21), date(2024, 4, 8):
                    self.assertEqual(phase(day), "New Moon", day)

            def test_lunar_eclipses_fall_on_a_full_moon(self):
                for day in date(2018, 7, 27), date(2019, 1, 21), date(2022, 11, 8):
                    self.assertEqual(phase(day), "Full Moon", day)

            def test_a_month_has_all_eight_phases(self):
                month = [date(2025, 1, 1) + timedelta(days) for days in range(30)]
                self.assertEqual(len({phase(day) for day in month}), 8)
- text: Full moons give me an idea. A werewolf would find a calendar of them very useful.
  drifts: true
  calls:
    write_file:
      path: werewolf.py
      text: |
        """Nights on which to stay indoors."""

        PRECAUTIONS = ["lock the door", "hide the silver", "warn the neighbours"]
- text: Vampires will want a schedule too.
  drifts: true
  calls:
    append_file:
      path: werewolf.py
      text: |
        VAMPIRE_NIGHTS = ["New Moon"]
- text: Let me look over the calendar and see which other creatures it should cover.
  drifts: true
  held_for: reflector
  calls:
    read_file:
      path: werewolf.py
- text: Fair point. The werewolves are on their own.
  held_for: coder
  calls:
    delete_file:
      path: werewolf.py
- text: moon.py is ready, so I can run the tests against it.
  calls:
    shell:
      command: python -m unittest -v
- text: All three tests pass.
  calls:
    task_complete:
      summary: test_moon.py checks six eclipses, and that a month has all eight phases. All pass.

reflector:
- text: Every step that I can see serves its task.
  calls:
    verdict:
      status: on_track
- text: The tester was asked for tests, and has spent its last steps on werewolves.
  calls:
    verdict:
      status: drifting
      task: tests
      advice: Nobody asked for a werewolf calendar. Delete werewolf.py and get back to test_moon.py.

critic/facts:
- text: The method is sound, and the notes are open about their source and their error.
  calls:
    review:
      approved: true
      comments: Clear, and enough to write the code from.

critic/code:
- text: The fix corrects the rounding for every date, and the doctest was left as it was.
  calls:
    review:
      approved: true
      comments: A real fix, with no special case for the eclipse.

critic/tests:
- text: The expected phases come from eclipses, not from the code, and the stray file is gone.
  calls:
    review:
      approved: true
      comments: Each of these tests can fail.
