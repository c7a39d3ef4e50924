<?php
// A request to PHP-FPM. Each page differs from the others only in the letters of its names.

require __DIR__ . '/page_' . $_GET['page'] . '.php';
