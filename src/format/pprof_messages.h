/* Short names for what protoc-c makes of proto/profile.proto. */
#pragma once

#include "profile.pb-c.h"
#include "profile/profile.h"

typedef Perftools__Profiles__Profile Profile;
typedef Perftools__Profiles__ValueType ValueType;
typedef Perftools__Profiles__Sample Sample;
typedef Perftools__Profiles__Label Label;
typedef Perftools__Profiles__Mapping Mapping;
typedef Perftools__Profiles__Location Location;
typedef Perftools__Profiles__Line Line;
typedef Perftools__Profiles__Function Function;

/* Hands a profile over as a run of small messages, which make the whole when they are merged. */
void pprof_emit(const struct profile *profile,
		void (*take)(const ProtobufCMessage *part, void *context), void *context);
