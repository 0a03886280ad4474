#pragma once

#include "arguments.h"

namespace sluice::tools {

Command run_command();
Command bench_command();
Command inspect_command();
Command convert_command();
Command ops_command();

}  // namespace sluice::tools
