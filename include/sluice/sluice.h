#pragma once

// The whole public API. Including it links nothing: a program needs only the libraries it calls.

#include "sluice/core/array.h"
#include "sluice/core/cpu.h"
#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/gradients.h"
#include "sluice/graph/graph.h"
#include "sluice/graph/scopes.h"
#include "sluice/graph/variable.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/convolution.h"
#include "sluice/ops/host.h"
#include "sluice/ops/image.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/pooling.h"
#include "sluice/session/session.h"
