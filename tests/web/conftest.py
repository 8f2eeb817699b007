from support.browser import browser, new_page, page  # noqa: F401
