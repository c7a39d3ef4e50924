WALKER(v8, "JavaScript")
