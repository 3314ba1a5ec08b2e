import unittest

from pages import page, page_count


class Pages(unittest.TestCase):
    def test_full_pages(self):
        self.assertEqual(page_count("abcdef", 3), 2)

    def test_a_last_page_that_is_not_full(self):
        self.assertEqual(page_count("abcdefg", 3), 3)

    def test_no_items(self):
        self.assertEqual(page_count("", 3), 0)

    def test_the_second_page(self):
        self.assertEqual(page("abcdefg", 2, 3), "def")
