// What is said of the nodes that cannot be imported.
#pragma once

#include "parsers/common/import.h"

namespace kiln::parsers {

/// A line for each operator and reason, in the order in which the operators first fail.
std::string groupedReport(std::vector<Problem> const& problems);

} // namespace kiln::parsers
