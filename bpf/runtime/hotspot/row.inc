WALKER(hotspot, "Java")
