/* The ioctls of the imitation driver. Each takes a time in microseconds. */
#pragma once

/* Mapping this page never returns. */
#define STALLING_PAGE 77

enum request {
	REQUEST_BURN = 0x4601, /* in the call itself */
	REQUEST_SLEEP,	       /* likewise */
	REQUEST_INTERRUPT, /* burns in the interrupt's thread, and in work that its handler queues
			    */
	REQUEST_WORK,	   /* burns in work that the call queues */
	REQUEST_KERNEL_THREAD,	/* burns in the GPU's nv_queue thread */
	REQUEST_BURN_WITH_TIMER /* a timer interrupts the call: it burns too, and queues work */
};
