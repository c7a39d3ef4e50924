#include "analysis/devices.h"

#include "base/json.h"

void device_table_write_json(const struct device_table *table, FILE *to)
{
	SCOPED(json_deinit) struct json json;

	json_init(&json, to, false);
	json_begin_object(&json, NULL);
	json_begin_array(&json, "devices");
	vec_for_each(row, &table->rows) {
		json_begin_object(&json, NULL);
		json_text(&json, "name", row->name);
		json_text(&json, "description", row->description);
		json_integer(&json, "samples", row->samples);
		json_integer(&json, "cpu_ns", row->cpu_ns);
		if (table->has_off_cpu)
			json_integer(&json, "off_cpu_ns", row->off_cpu_ns);
		if (row->busy_percent >= 0)
			json_number(&json, "busy_percent", row->busy_percent);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}
