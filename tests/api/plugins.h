// Test plugins that repeat their input `copies` times along the last axis that they see, times `factor`.
#pragma once

#include "tests/api/harness.h"

namespace kiln::test {

struct RepeatState {
    PluginVersion interface = PluginVersion::kV2_DYNAMICEXT;
    float factor = 1;
    int32_t copies = 1;
    /// The only ones that it supports.
    DataType type = DataType::kFLOAT;
    TensorFormat format = TensorFormat::kLINEAR;
    bool alsoTakesInt8 = false;
    /// Known once it is configured.
    Dims input = {-1, {}};
    float rescale = 1;
};

/// Registered as "Repeat", version 1, with the fields "factor" and "copies".
std::shared_ptr<IPluginV2> makeRepeat(RepeatState const& state);
/// The calls that plugins have got since the last time, each followed by a space.
std::string takeCalls();
int livePlugins();

} // namespace kiln::test
