WALKER(php, "PHP")
