/* Brings a profile's facts up to date after samples were dropped or merged. */
#pragma once

#include "profile/metadata.h"

/*
 * For a profile that has the facts of all its sources, repeats included. Devices and incomplete
 * samples are counted anew, losses are added up, and repeats go. Other tools' profiles gain none.
 */
void profile_recount(struct profile *profile);

/* The same for one that has some of another's samples, and all of its facts. */
void profile_recount_part(struct profile *part, const struct profile *whole);
