#pragma once

// What a file that defines ops needs, inside the library or outside it.

#include "sluice/core/errors.h"
#include "sluice/core/memory.h"
#include "sluice/graph/backward.h"
#include "sluice/graph/build.h"
#include "sluice/graph/flow.h"
#include "sluice/graph/kernel.h"
#include "sluice/graph/op_context.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/scopes.h"
