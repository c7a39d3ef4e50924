WALKER(python, "Python")
