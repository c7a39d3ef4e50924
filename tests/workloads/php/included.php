<?php
// Top-level code, for calls.php.

Shop\spin();
