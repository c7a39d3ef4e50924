#include "device/irqs.h"

#include <sys/param.h>

#include "device/scan.h"

#define SCAN_INTERVAL_NS (50 * NS_PER_MS)

/* In less than this, no driver closes one device and opens another. */
#define MAX_TRUSTED_LAG_NS (250 * NS_PER_MS)

static struct irq_history *history_of(struct irq_owners *owners, uint32_t irq)
{
	struct irq_history *history = intmap_get_pointer(&owners->by_irq, irq);

	if (!history) {
		history = xmalloc(sizeof(*history));
		*history = (struct irq_history){ .now = NO_OWNER, .before = NO_OWNER };
		intmap_put_pointer(&owners->by_irq, irq, history);
	}
	return history;
}

void irq_owners_scan(struct irq_owners *owners, const struct inventory *inventory, uint64_t now_ns)
{
	SCOPED(intmap_deinit) struct intmap found = { 0 };

	for (size_t i = 0; i < inventory->devices.count; i++) {
		AUTO_VEC vec_u32 irqs = { 0 };

		vec_for_each(folder, &inventory->devices.items[i].functions)
			pci_list_irqs(inventory->root, *folder, &irqs);
		vec_for_each(irq, &irqs) {
			inventory_claim(&found, *irq, inventory_owner(inventory, (int)i));
			history_of(owners, *irq);
		}
	}
	intmap_for_each(slot, &owners->by_irq) {
		struct irq_history *history = intmap_slot_pointer(slot);
		uint64_t code = intmap_get(&found, slot->key);

		if (code == owner_code(history->now))
			continue;
		history->before = history->now;
		history->now = owner_from_code(code);
		history->changed_ns = now_ns;
	}
	owners->scanned_ns = now_ns;
}

struct owner irq_owners_find(struct irq_owners *owners, const struct inventory *inventory,
			     uint32_t irq, uint32_t thread, uint64_t time_ns)
{
	struct irq_history *history = history_of(owners, irq);
	uint64_t now_ns = MAX(clock_now_ns(), time_ns);

	/* A new owner comes with a new thread. */
	if (thread > history->thread)
		owners->pace.next_ns = 0;
	history->thread = MAX(thread, history->thread);
	if (time_ns > owners->scanned_ns && pace_begin(&owners->pace, now_ns)) {
		irq_owners_scan(owners, inventory, now_ns);
		pace_end(&owners->pace, now_ns, SCAN_INTERVAL_NS);
	}
	if (time_ns >= history->changed_ns)
		return history->now;
	/* The sample is older than the scan that saw the change, so it may be of either owner. */
	struct owner owner = history->now.driver >= 0 ? history->now : history->before;

	if ((history->now.driver >= 0 && history->before.driver >= 0) ||
	    history->changed_ns - time_ns > MAX_TRUSTED_LAG_NS)
		owner.device = -1;
	return owner;
}
