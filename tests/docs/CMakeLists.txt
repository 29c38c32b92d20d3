cubinet_add_pytest(docs.pages test_pages.py)
cubinet_add_pytest(docs.tutorial test_tutorial.py)
