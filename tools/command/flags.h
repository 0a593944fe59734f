// The kiln command's flags.
#pragma once

#include "tools/lib/console/arguments.h"

namespace kiln::command {

/// A command takes whole groups of flags.
enum FlagGroup : unsigned {
    kSaveFlags = 1U << 0U,
    kOutputFlags = 1U << 1U,
    kBenchFlags = 1U << 2U,
    kVerifyFlags = 1U << 3U,
    kJsonFlags = 1U << 4U,
    kInputFlags = 1U << 5U,
    kImageFlags = 1U << 6U,
    kShapeFlags = 1U << 7U,
    kBuildFlags = 1U << 8U,
    kDeviceFlags = 1U << 9U,
    kCommonFlags = 1U << 10U,
    kNewPluginFlags = 1U << 11U,
    kModelFlags = 1U << 12U,
};

Flags const& allFlags();

} // namespace kiln::command
