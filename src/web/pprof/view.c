#include "web/pprof/view.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/lock.h"
#include "format/pprof.h"
#include "os/caller.h"
#include "os/signals.h"
#include "web/request.h"

#define BASE_PREFIX "base."
#define INDEX_PARAMETER "sample_index"

static void scratch_deinit(struct scratch *scratch)
{
	WITH_CALLER_RIGHTS;
	char *paths[] = { scratch->profile, scratch->base, scratch->folder };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		if (paths[i])
			remove(paths[i]);
		free(paths[i]);
	}
	*scratch = (struct scratch){ 0 };
}

static int export_to(const struct view_request *request, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_from_errno(err, "cannot write %s", path);
	AUTO(profile_free) struct profile *part = NULL;
	int rc = selection_copy(request->dataset, &request->query.filter, &request->selection,
				&part, err);

	rc = rc ?: pprof_write(part, fd, err);
	return rc < 0 ? error_set(err, rc, "cannot hand %s to pprof: %s", request->dataset->title,
				  err->text)
		      : 0;
}

/* `base` has no dataset if there is nothing to compare with. */
static int scratch_fill(struct scratch *scratch, const struct view_request *main,
			const struct view_request *base, struct error *err)
{
	WITH_CALLER_RIGHTS;
	const char *parent = getenv("TMPDIR") ?: "/tmp";
	AUTO_FREE char *folder = xasprintf("%s/ctprof-XXXXXX", parent);

	if (!mkdtemp(folder))
		return error_from_errno(err, "cannot make a folder in %s", parent);
	scratch->folder = TAKE(folder);
	scratch->profile = xasprintf("%s/profile.pb.gz", scratch->folder);
	int rc = export_to(main, scratch->profile, err);

	if (rc < 0 || !base->dataset)
		return rc;
	scratch->base = xasprintf("%s/base.pb.gz", scratch->folder);
	return export_to(base, scratch->base, err);
}

int view_pprof_serve(const struct datasets *datasets, const struct invitation *invitation,
		     struct error *err)
{
	const struct datasets *pair = datasets->base.profile ? datasets : NULL;
	struct view_request main = { &datasets->main, .selection.pair = pair };
	struct view_request base = {
		pair ? &datasets->base : NULL,
		.selection = { .pair = pair, .scale = pair ? datasets_base_scale(datasets) : 0 }
	};
	AUTO_CLOSE int signal_fd = signals_catch(err);
	SCOPED(scratch_deinit) struct scratch scratch = { 0 };
	int rc = signal_fd < 0 ? signal_fd : scratch_fill(&scratch, &main, &base, err);
	struct pprof_input input = { scratch.profile, .base_path = scratch.base,
				     .is_base_scaled = base.selection.scale > 0 };

	return rc ?: pprof_serve_on(&input, invitation, signal_fd, err);
}

static void open_pprof_deinit(struct open_pprof *pprof)
{
	pprof_ui_free(TAKE(pprof->ui));
	scratch_deinit(&pprof->scratch);
}

void open_pprofs_deinit(struct open_pprofs *pprofs)
{
	for (size_t i = 0; i < MAX_OPEN_PPROFS; i++)
		open_pprof_deinit(&pprofs->list[i]);
}

/* A request holds the parameters of two requests: those of the base have a prefix. */
static int parse_part(const struct datasets *datasets, const struct http_request *http,
		      bool is_base, struct view_request *request, struct error *err)
{
	const char *exact = http_parameter(http, "exact");
	struct http_request part = { 0 };

	vec_for_each(at, &http->parameters) {
		const char *name = at->name + (is_base ? strlen(BASE_PREFIX) : 0);

		if (text_starts_with(at->name, BASE_PREFIX) == is_base &&
		    strcmp(at->name, INDEX_PARAMETER) != 0)
			vec_push(&part.parameters, (struct http_parameter){ name, at->value });
	}
	bool is_wanted = !is_base || part.parameters.count;

	if (is_base && exact)
		vec_push(&part.parameters, (struct http_parameter){ "exact", exact });
	int rc = is_wanted ? view_request_parse(datasets, NULL, &part, request, err) : 0;

	vec_free(&part.parameters);
	return rc;
}

static int open_another(struct open_pprofs *pprofs, const struct http_request *http,
			struct error *err)
{
	struct open_pprof *place = &pprofs->list[(pprofs->count + 1) % MAX_OPEN_PPROFS];
	SCOPED(view_request_deinit) struct view_request main = { 0 };
	SCOPED(view_request_deinit) struct view_request base = { 0 };
	SCOPED(open_pprof_deinit) struct open_pprof made = { 0 };
	int rc = parse_part(pprofs->datasets, http, false, &main, err);

	rc = rc ?: parse_part(pprofs->datasets, http, true, &base, err);
	rc = rc ?: pprof_check_servable(err);
	rc = rc ?: scratch_fill(&made.scratch, &main, &base, err);
	struct pprof_input input = { made.scratch.profile, made.scratch.base,
				     http_parameter(http, INDEX_PARAMETER),
				     .is_base_scaled = base.selection.scale > 0 };

	rc = rc ?: pprof_ui_start(&input, &made.ui, err);
	if (rc < 0)
		return rc;
	open_pprof_deinit(place);
	*place = (struct open_pprof){ made.scratch, TAKE(made.ui) };
	memset(&made.scratch, 0, sizeof(made.scratch));
	pprofs->count++;
	return 0;
}

/* The paths are /pprof/, which starts one, and /pprof/NUMBER/ with pprof's own after it. */
void open_pprofs_answer(struct open_pprofs *pprofs, const char *token,
			const struct http_request *http, struct http_response *response)
{
	WITH_LOCK(&pprofs->lock);
	char *rest;
	uint64_t number = strtoull(http->path + strlen(OPEN_PPROFS_PATH), &rest, 10);
	bool opens = !strcmp(http->path, OPEN_PPROFS_PATH);
	struct error err;
	int rc = opens ? open_another(pprofs, http, &err) : 0;
	AUTO_FREE char *prefix =
		xasprintf("/%s" OPEN_PPROFS_PATH "%" PRIu64, token, opens ? pprofs->count : number);

	if (rc < 0)
		http_fail(response, rc == -EINVAL ? HTTP_BAD_REQUEST : HTTP_SERVER_ERROR, err.text);
	else if (opens)
		http_redirect(response, prefix, "/");
	else if (*rest != '/' || !number || pprofs->count - number >= MAX_OPEN_PPROFS ||
		 number > pprofs->count)
		http_fail(
			response, HTTP_NOT_FOUND,
			"This pprof has made room for a newer one. Open it from the viewer again.");
	else
		pprof_ui_answer(pprofs->list[number % MAX_OPEN_PPROFS].ui, prefix, rest, http,
				response);
}
