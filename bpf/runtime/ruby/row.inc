WALKER(ruby, "Ruby")
