#pragma once

/* Call it first in main(). If this process was started as a worker, it does that job and exits. */
void symbol_worker_run_if_asked(int argc, char **argv);
