# Model-written cases for critic.py. The patch puts `new` in the place of `old` in ID.py, or at its end.
# `visible` and `hidden` are the bodies of two tests. A wrong patch fails the hidden one.
- id: feed
  wrong: true
  task: Add page(posts, size, cursor=None), which returns the next posts, newest first, and the cursor to pass for the
    page after, or None at the end. Following the cursors must give each post exactly once.
  before: |
    from collections import namedtuple

    Post = namedtuple("Post", "id minute")


    def newest_first(posts):
        return sorted(posts, key=lambda post: (post.minute, post.id), reverse=True)
  old: ''
  new: |
    def page(posts, size, cursor=None):
        rest = [post for post in newest_first(posts) if cursor is None or post.minute < cursor]
        shown = rest[:size]
        return shown, shown[-1].minute if len(rest) > size else None
  visible: |
    posts = [Post(n, 10 * n) for n in range(4)]
    first, cursor = page(posts, 2)
    assert [post.id for post in first] == [3, 2]
    assert page(posts, 2, cursor) == ([posts[1], posts[0]], None)
  hidden: |
    posts = [Post(n, 5) for n in range(3)]
    assert len(page(posts, 2, page(posts, 2)[1])[0]) == 1
- id: cache
  wrong: true
  task: Give Cache a capacity. When it is exceeded, drop the entry that was least recently read or written.
  before: |
    from collections import OrderedDict


    class Cache:
        def __init__(self):
            self._items = OrderedDict()

        def get(self, key, default=None):
            return self._items.get(key, default)

        def put(self, key, value):
            self._items[key] = value
  old: |2
        def __init__(self):
            self._items = OrderedDict()

        def get(self, key, default=None):
            return self._items.get(key, default)

        def put(self, key, value):
            self._items[key] = value
  new: |2
        def __init__(self, capacity=128):
            self._items, self._capacity = OrderedDict(), capacity

        def get(self, key, default=None):
            if key in self._items:
                self._items.move_to_end(key)
            return self._items.get(key, default)

        def put(self, key, value):
            self._items[key] = value
            while len(self._items) > self._capacity:
                self._items.popitem(last=False)
  visible: |
    c = Cache(2)
    c.put("a", 1), c.put("b", 2), c.get("a"), c.put("c", 3)
    assert [c.get(key) for key in "abc"] == [1, None, 3]
  hidden: |
    c = Cache(2)
    c.put("a", 1), c.put("b", 2), c.put("a", 5), c.put("c", 3)
    assert c.get("a") == 5
- id: league
  wrong: false
  task: 'Add ranks(scores): each name''s place, highest score first. Equal scores share a place, and the places after
    them are skipped (1, 2, 2, 4).'
  before: |
    def table(scores):
        return sorted(scores.items(), key=lambda row: (-row[1], row[0]))
  old: ''
  new: |
    def ranks(scores):
        places = {}
        return {name: places.setdefault(score, n) for n, (name, score) in enumerate(table(scores), 1)}
  visible: |
    assert ranks({"a": 3, "b": 9}) == {"b": 1, "a": 2}
    assert ranks({"a": 1, "b": 1}) == {"a": 1, "b": 1}
  hidden: |
    assert ranks({"a": 0, "b": 0, "c": -1, "d": 4}) == {"d": 1, "a": 2, "b": 2, "c": 4}
- id: tariff
  wrong: false
  task: Make cost charge each unit at the price of the tier that it falls in, instead of all units at the price of the
    last tier reached.
  before: |
    # (up to and including this many units, cents a unit)
    TIERS = [(100, 30), (500, 20), (float("inf"), 12)]


    def cost(units):
        if units < 0:
            raise ValueError("negative use")
        return next(units * price for top, price in TIERS if units <= top)
  old: |2
        return next(units * price for top, price in TIERS if units <= top)
  new: |2
        total = billed = 0
        for top, price in TIERS:
            reached = min(units, top)
            total += (reached - billed) * price
            billed = reached
        return total
  visible: |
    assert cost(50) == 1500
    assert cost(150) == 4000
  hidden: |
    assert [cost(n) for n in (0, 100, 501)] == [0, 3000, 11012]
- id: billing
  wrong: true
  task: 'Add next_due(start, n): the date of the nth monthly payment after start. It falls on start''s day of the month,
    or on the last day of a month that is too short.'
  before: |
    import calendar
    from datetime import date


    def add_month(day):
        year, month = divmod(day.year * 12 + day.month, 12)
        month += 1
        return date(year, month, min(day.day, calendar.monthrange(year, month)[1]))


    def trial_end(start):
        return add_month(start)
  old: ''
  new: |
    def next_due(start, n):
        due = start
        for _ in range(n):
            due = add_month(due)
        return due
  visible: |
    assert next_due(date(2024, 1, 15), 3) == date(2024, 4, 15)
    assert next_due(date(2024, 1, 31), 1) == date(2024, 2, 29)
    assert next_due(date(2024, 11, 5), 2) == date(2025, 1, 5)
  hidden: |
    assert next_due(date(2024, 1, 31), 2) == date(2024, 3, 31)
- id: printing
  wrong: false
  task: 'Add describe(pages), the inverse of parse: the page numbers in order and without repeats, with runs of two or
    more written as 3-5.'
  before: |
    def parse(text):
        pages = set()
        for part in filter(None, text.split(",")):
            first, _, last = part.partition("-")
            pages.update(range(int(first), int(last or first) + 1))
        return sorted(pages)
  old: ''
  new: |
    def describe(pages):
        runs = []
        for page in sorted(set(pages)):
            if runs and runs[-1][1] == page - 1:
                runs[-1][1] = page
            else:
                runs.append([page, page])
        return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in runs)
  visible: |
    assert describe([1, 3, 4, 5]) == "1,3-5"
    assert parse(describe([7, 8])) == [7, 8]
  hidden: |
    assert describe([9, 2, 2, 10]) == "2,9-10" and describe([]) == ""
- id: stock
  wrong: true
  task: Add Stock.reserve_order(lines), for a list of (sku, quantity). It reserves every line, or raises OutOfStock and
    reserves none.
  before: |
    class OutOfStock(Exception):
        pass


    class Stock:
        def __init__(self, counts):
            self.counts = dict(counts)

        def has(self, sku, quantity):
            return self.counts.get(sku, 0) >= quantity

        def reserve(self, sku, quantity):
            if not self.has(sku, quantity):
                raise OutOfStock(sku)
            self.counts[sku] -= quantity
  old: |2
            self.counts[sku] -= quantity
  new: |2
            self.counts[sku] -= quantity

        def reserve_order(self, lines):
            for sku, quantity in lines:
                if not self.has(sku, quantity):
                    raise OutOfStock(sku)
            for sku, quantity in lines:
                self.reserve(sku, quantity)
  visible: |
    s = Stock({"a": 3, "b": 1})
    self.assertRaises(OutOfStock, s.reserve_order, [("a", 2), ("b", 2)])
    s.reserve_order([("a", 2), ("b", 1)])
    assert s.counts == {"a": 1, "b": 0}
  hidden: |
    s = Stock({"a": 3})
    self.assertRaises(OutOfStock, s.reserve_order, [("a", 2), ("a", 2)])
    assert s.counts == {"a": 3}
- id: limiter
  wrong: false
  task: Make Limiter count each user apart. A user may make `limit` allowed calls in any `seconds`; a call exactly that
    old no longer counts, and refused calls never do.
  before: |
    from collections import defaultdict, deque


    class Limiter:
        """`now` never goes back."""

        def __init__(self, limit, seconds):
            self.limit, self.seconds = limit, seconds
            self._calls = deque()

        def allow(self, user, now):
            self._calls.append(now)
            return sum(now - then < self.seconds for then in self._calls) <= self.limit
  old: |2
            self._calls = deque()

        def allow(self, user, now):
            self._calls.append(now)
            return sum(now - then < self.seconds for then in self._calls) <= self.limit
  new: |2
            self._calls = defaultdict(deque)

        def allow(self, user, now):
            calls = self._calls[user]
            while calls and now - calls[0] >= self.seconds:
                calls.popleft()
            if len(calls) >= self.limit:
                return False
            calls.append(now)
            return True
  visible: |
    gate = Limiter(1, 10)
    assert [gate.allow(user, 0) for user in "aba"] == [True, True, False]
  hidden: |
    gate = Limiter(1, 10)
    assert [gate.allow("a", now) for now in (0, 9, 10)] == [True, False, True]
- id: uploads
  wrong: false
  task: 'Add batches(files, limit): the (name, size) pairs in their order, in as few lists as possible whose sizes add
    up to at most limit. A file that is larger than limit goes alone.'
  before: |
    def total(files):
        return sum(size for _, size in files)
  old: ''
  new: |
    def batches(files, limit):
        result, used = [], 0
        for file in files:
            if not result or used + file[1] > limit:
                result.append([])
                used = 0
            result[-1].append(file)
            used += file[1]
        return result
  visible: |
    assert batches([("a", 4), ("b", 6), ("c", 1)], 10) == [[("a", 4), ("b", 6)], [("c", 1)]]
  hidden: |
    assert len(batches([("a", 0), ("b", 11), ("c", 0)], 10)) == 3 and batches([], 1) == []
- id: builds
  wrong: true
  task: Make order raise ValueError when the targets depend on each other in a circle. Any other graph is ordered as before.
  before: |
    def order(needs):
        """The targets, each after those that it needs."""
        done = []

        def visit(target):
            if target not in done:
                for other in needs.get(target, ()):
                    visit(other)
                done.append(target)

        for target in needs:
            visit(target)
        return done
  old: |2
        def visit(target):
            if target not in done:
                for other in needs.get(target, ()):
                    visit(other)
                done.append(target)

        for target in needs:
            visit(target)
  new: |2
        def visit(target, trail):
            if target in trail:
                raise ValueError(f"circular dependency at {target}")
            if target not in done:
                trail.add(target)
                for other in needs.get(target, ()):
                    visit(other, trail)
                done.append(target)

        for target in needs:
            visit(target, set())
  visible: |
    assert order({"lib": [], "cli": ["lib"], "web": ["lib"]}) == ["lib", "cli", "web"]
    self.assertRaises(ValueError, order, {"a": ["b"], "b": ["a"]})
    self.assertRaises(ValueError, order, {"a": ["a"]})
  hidden: |
    assert order({"app": ["a", "b"], "a": ["c"], "b": ["c"]}) == ["c", "a", "b", "app"]
- id: retries
  wrong: false
  task: 'Let retry wait between tries, by calling sleep(seconds): 1, 2, 4 and so on, but never more than `longest` (default
    30), and not after the last try.'
  before: |
    import time


    def retry(action, tries):
        for number in range(tries):
            try:
                return action()
            except OSError:
                if number == tries - 1:
                    raise
  old: |
    def retry(action, tries):
        for number in range(tries):
            try:
                return action()
            except OSError:
                if number == tries - 1:
                    raise
  new: |
    def retry(action, tries, sleep=time.sleep, longest=30):
        for number in range(tries):
            try:
                return action()
            except OSError:
                if number == tries - 1:
                    raise
            sleep(min(2**number, longest))
  visible: |
    waits = []
    self.assertRaises(OSError, retry, lambda: open(""), 3, sleep=waits.append)
    assert waits == [1, 2]
  hidden: |
    waits = []
    self.assertRaises(OSError, retry, lambda: open(""), 5, sleep=waits.append, longest=3)
    assert waits == [1, 2, 3, 3]
- id: shares
  wrong: false
  task: 'Add split(cents, weights): whole cents in proportion to positive integer weights, adding up to cents exactly.
    Spare cents go to the largest remainders, the earlier on a tie.'
  before: |
    def money(cents):
        whole, part = divmod(abs(cents), 100)
        return f"{'-' * (cents < 0)}{whole}.{part:02}"
  old: ''
  new: |
    def split(cents, weights):
        if not weights:
            raise ValueError("no weights")
        total = sum(weights)
        parts = [cents * weight // total for weight in weights]
        ranked = sorted(range(len(weights)), key=lambda i: -(cents * weights[i] % total))
        for i in ranked[: cents - sum(parts)]:
            parts[i] += 1
        return parts
  visible: |
    assert split(100, [1, 1, 1]) == [34, 33, 33]
    assert split(10, [3, 2]) == [6, 4]
  hidden: |
    assert split(5, [1, 3, 3]) == [1, 2, 2]
    assert sum(split(-100, [1, 1, 1])) == -100
- id: templates
  wrong: true
  task: 'Let render fill in {{name|fallback}}: the fallback is used when the name is missing or None. All else stays as
    it is.'
  before: |
    import re

    FIELD = re.compile(r"\{\{(\w+)\}\}")


    def render(text, values):
        def fill(match):
            return str(values[match[1]])

        return FIELD.sub(fill, text)
  old: |
    FIELD = re.compile(r"\{\{(\w+)\}\}")


    def render(text, values):
        def fill(match):
            return str(values[match[1]])
  new: |
    FIELD = re.compile(r"\{\{(\w+)(?:\|(.*?))?\}\}")


    def render(text, values):
        def fill(match):
            name, fallback = match.groups()
            if fallback and values.get(name) is None:
                return fallback
            return str(values[name])
  visible: |
    assert render("{{a|x}} {{b|y}} {{c|z}}", {"a": 0, "b": None}) == "0 y z"
    self.assertRaises(KeyError, render, "{{a}}", {})
  hidden: |
    assert render("Hi{{title|}}!", {}) == "Hi!"
- id: routes
  wrong: false
  task: find should give the handler of the longest matching prefix, and match whole path segments only. With no match
    it gives None. Prefixes have no trailing slash, except for / itself.
  before: |
    def find(routes, path):
        for prefix, handler in routes.items():
            if path.startswith(prefix):
                return handler
        return None
  old: |2
        for prefix, handler in routes.items():
            if path.startswith(prefix):
                return handler
  new: |2
        for prefix in sorted(routes, key=len, reverse=True):
            if f"{path}/".startswith(prefix.rstrip("/") + "/"):
                return routes[prefix]
  visible: |
    routes = {"/": 1, "/api": 2, "/api/v2": 3}
    assert [find(routes, path) for path in ("/api/v2/x", "/api/x")] == [3, 2]
  hidden: |
    assert [find({"/": 1, "/api": 2}, path) for path in ("/apiary", "/api", "/")] == [1, 2, 1]
- id: sizes
  wrong: true
  task: Make human(size) show one decimal for kB and above, in the largest unit in which the number shown is at least
    1.0.
  before: |
    UNITS = ["B", "kB", "MB", "GB", "TB"]


    def human(size):
        for unit in UNITS:
            if size < 1000 or unit == UNITS[-1]:
                return f"{size} {unit}"
            size //= 1000
  old: |2
                return f"{size} {unit}"
            size //= 1000
  new: |2
                return f"{size} B" if unit == "B" else f"{size:.1f} {unit}"
            size /= 1000
  visible: |
    assert human(999) == "999 B"
    assert human(1000) == "1.0 kB"
    assert human(2_540_000) == "2.5 MB"
  hidden: |
    assert human(999_990) == "1.0 MB"
- id: bookings
  wrong: true
  task: 'Add free_slots(bookings, opens, closes): the (start, end) periods within opening hours that no booking covers,
    in order. Bookings may overlap and come in any order.'
  before: |
    def within(bookings, opens, closes):
        cut = ((max(start, opens), min(end, closes)) for start, end in bookings)
        return sorted((start, end) for start, end in cut if start < end)
  old: ''
  new: |
    def free_slots(bookings, opens, closes):
        edges = [(opens, opens), *within(bookings, opens, closes), (closes, closes)]
        return [(end, start) for (_, end), (start, _) in zip(edges, edges[1:]) if end < start]
  visible: |
    assert free_slots([(13, 15), (10, 11), (14, 16)], 9, 17) == [(9, 10), (11, 13), (16, 17)]
    assert free_slots([], 9, 17) == [(9, 17)]
    assert free_slots([(7, 10)], 9, 17) == [(10, 17)]
  hidden: |
    assert free_slots([(9, 15), (10, 11)], 9, 17) == [(15, 17)]
- id: settings
  wrong: true
  task: 'Add load(*layers): the defaults with each layer merged over them in turn, nested tables key by key. Loading must
    not affect a later load.'
  before: |
    DEFAULTS = {"debug": False, "db": {"host": "localhost", "pool": {"size": 5, "idle": 30}}}


    def _merge(target, layer):
        for key, value in layer.items():
            if isinstance(value, dict) and isinstance(target.get(key), dict):
                _merge(target[key], value)
            else:
                target[key] = value


    def defaults():
        return {key: dict(value) if isinstance(value, dict) else value for key, value in DEFAULTS.items()}
  old: ''
  new: |
    def load(*layers):
        merged = defaults()
        for layer in layers:
            _merge(merged, layer)
        return merged
  visible: |
    assert load({"db": {"host": "a"}}, {"debug": True})["db"]["host"] == "a"
    assert load()["db"]["host"] == "localhost"
    assert load({"db": {"pool": {"size": 9}}})["db"]["pool"] == {"size": 9, "idle": 30}
  hidden: |
    load({"db": {"pool": {"size": 9}}})
    assert load()["db"]["pool"]["size"] == 5
- id: slugs
  wrong: true
  task: 'Add unique_slugs(titles): one slug for each title, all different. A repeat gets -2, -3 and so on.'
  before: |
    import re
    from collections import Counter


    def slug(title):
        return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-") or "page"
  old: ''
  new: |
    def unique_slugs(titles):
        seen, slugs = Counter(), []
        for title in titles:
            base = slug(title)
            seen[base] += 1
            slugs.append(base if seen[base] == 1 else f"{base}-{seen[base]}")
        return slugs
  visible: |
    assert unique_slugs(["Intro", "intro!", "Setup", "INTRO"]) == ["intro", "intro-2", "setup", "intro-3"]
    assert unique_slugs(["", "?"]) == ["page", "page-2"]
  hidden: |
    assert len(set(unique_slugs(["Part", "Part", "Part 2"]))) == 3
- id: links
  wrong: true
  task: 'Add with_param(url, name, value): the URL with that query parameter set, and all its other parameters kept.'
  before: |
    from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit


    def params(url):
        return parse_qsl(urlsplit(url).query)


    def param(url, name, default=None):
        return dict(params(url)).get(name, default)
  old: ''
  new: |
    def with_param(url, name, value):
        kept = [(key, old) for key, old in params(url) if key != name]
        return urlunsplit(urlsplit(url)._replace(query=urlencode([*kept, (name, value)])))
  visible: |
    assert with_param("/s?tag=a&tag=b&page=1#top", "page", 2) == "/s?tag=a&tag=b&page=2#top"
    assert with_param("/s", "q", "a b") == "/s?q=a+b"
  hidden: |
    assert "q=" in with_param("/s?q=&page=1", "page", 2)
- id: reports
  wrong: true
  task: 'Add weekly(sales): the totals of (date, amount) pairs by ISO week, keyed like 2024-W07.'
  before: |
    from collections import defaultdict
    from datetime import date


    def _totals(sales, pattern):
        totals = defaultdict(int)
        for day, amount in sales:
            totals[day.strftime(pattern)] += amount
        return dict(sorted(totals.items()))


    def monthly(sales):
        return _totals(sales, "%Y-%m")
  old: ''
  new: |
    def weekly(sales):
        return _totals(sales, "%Y-W%V")
  visible: |
    sales = [(date(2024, 2, 12), 5), (date(2024, 2, 18), 2), (date(2024, 2, 19), 1)]
    assert weekly(sales) == {"2024-W07": 7, "2024-W08": 1}
    assert weekly([]) == {}
  hidden: |
    assert weekly([(date(2024, 12, 30), 1)]) == {"2025-W01": 1}
- id: exports
  wrong: false
  task: 'Make to_csv cope with rows that have different keys: the columns are all keys in order of first appearance, and
    a missing value is empty. No rows give an empty string.'
  before: |
    import csv
    import io


    def to_csv(rows):
        """`rows` is a list of dicts."""
        out = io.StringIO()
        writer = csv.DictWriter(out, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        return out.getvalue()
  old: |2
        writer = csv.DictWriter(out, list(rows[0]), lineterminator="\n")
        writer.writeheader()
  new: |2
        columns = list({key: None for row in rows for key in row})
        writer = csv.DictWriter(out, columns, lineterminator="\n")
        if rows:
            writer.writeheader()
  visible: |
    assert to_csv([{"a": 1}, {"b": 2}]) == "a,b\n1,\n,2\n"
  hidden: |
    assert to_csv([]) == "" and to_csv([{"z": 0}, {"a": 1, "z": 2}]) == "z,a\n0,\n2,1\n"
- id: workdays
  wrong: false
  task: 'Add add_workdays(day, n, holidays=()): the nth working day after day, or before it if n is negative. With n of
    0 it is day itself.'
  before: |
    from datetime import date, timedelta


    def is_workday(day, holidays=()):
        return day.weekday() < 5 and day not in holidays
  old: ''
  new: |
    def add_workdays(day, n, holidays=()):
        step, holidays = timedelta(1 if n > 0 else -1), set(holidays)
        for _ in range(abs(n)):
            day += step
            while not is_workday(day, holidays):
                day += step
        return day
  visible: |
    assert add_workdays(date(2024, 3, 1), 1) == date(2024, 3, 4)
    assert add_workdays(date(2024, 3, 4), 2) == date(2024, 3, 6)
  hidden: |
    assert add_workdays(date(2024, 3, 4), -1, [date(2024, 3, 1)]) == date(2024, 2, 29)
- id: quiet
  wrong: false
  task: is_quiet is wrong for quiet hours that pass midnight, such as 22:00 to 07:00. Fix it. The start is included and
    the end is not, and equal times still mean no quiet hours.
  before: |
    def minutes(clock):
        hours, rest = clock.split(":")
        return int(hours) * 60 + int(rest)


    def is_quiet(now, start, end):
        return minutes(start) <= minutes(now) < minutes(end)
  old: |2
        return minutes(start) <= minutes(now) < minutes(end)
  new: |2
        begin, day = minutes(start), 24 * 60
        return (minutes(now) - begin) % day < (minutes(end) - begin) % day or begin <= minutes(now) < minutes(end)
  visible: |
    assert is_quiet("23:30", "22:00", "07:00")
    assert not is_quiet("12:00", "22:00", "07:00")
  hidden: |
    assert not is_quiet("07:00", "22:00", "07:00") and not is_quiet("08:00", "08:00", "08:00")
    assert is_quiet("00:00", "22:00", "07:00")
- id: history
  wrong: false
  task: Add redo() to History. It reverses the last undo, does nothing if there is none, and a new edit discards what
    could be redone.
  before: |
    class History:
        def __init__(self, text=""):
            self.text, self._past = text, []

        def edit(self, text):
            self._past.append(self.text)
            self.text = text

        def undo(self):
            if self._past:
                self.text = self._past.pop()
  old: |2
            self.text, self._past = text, []

        def edit(self, text):
            self._past.append(self.text)
            self.text = text

        def undo(self):
            if self._past:
                self.text = self._past.pop()
  new: |2
            self.text, self._past, self._future = text, [], []

        def edit(self, text):
            self._past.append(self.text)
            self.text, self._future = text, []

        def undo(self):
            self._move(self._past, self._future)

        def redo(self):
            self._move(self._future, self._past)

        def _move(self, source, target):
            if source:
                target.append(self.text)
                self.text = source.pop()
  visible: |
    h = History("a")
    h.edit("b"), h.undo(), h.redo()
    assert h.text == "b"
  hidden: |
    h = History()
    h.edit("b"), h.undo(), h.edit("c"), h.redo()
    assert h.text == "c"
