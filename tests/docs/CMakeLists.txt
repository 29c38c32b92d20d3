cubinet_add_pytest(docs.pages test_pages.py)
