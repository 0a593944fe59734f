// The settings that belong to no plugin. The tools read this table too.
#pragma once

#include <kiln/abi/manifest.h>

namespace kiln::core {

/// When a key has an effect.
enum class KeyUse { kAlways, kBuild, kEightBitBuild };

struct BuiltInKey {
    char const* name;
    OptionKind kind;
    KeyUse use = KeyUse::kAlways;
};

constexpr BuiltInKey kBuiltInKeys[] = {
    {"allow-made-up-ranges", OptionKind::kFlag},
    {"backend", OptionKind::kText},
    {"backend-order", OptionKind::kTexts},
    {"calibration.algorithm", OptionKind::kText, KeyUse::kEightBitBuild},
    {"calibration.all-layers", OptionKind::kFlag, KeyUse::kEightBitBuild},
    {"calibration.attention", OptionKind::kFlag, KeyUse::kEightBitBuild},
    {"calibration.cache", OptionKind::kPath, KeyUse::kEightBitBuild},
    {"calibration.correct-bias", OptionKind::kFlag, KeyUse::kEightBitBuild},
    {"calibration.data", OptionKind::kPath, KeyUse::kEightBitBuild},
    {"calibration.equalize", OptionKind::kFlag, KeyUse::kEightBitBuild},
    {"calibration.made-up", OptionKind::kFlag, KeyUse::kEightBitBuild},
    {"calibration.smoothing", OptionKind::kNumber, KeyUse::kEightBitBuild},
    {"data-faults", OptionKind::kText},
    {"disable-plugins", OptionKind::kTexts},
    {"disable-rewrites", OptionKind::kTexts, KeyUse::kBuild},
    {"disable-tactics", OptionKind::kTexts, KeyUse::kBuild},
    {"effort", OptionKind::kInteger, KeyUse::kBuild},
    {"emulate-16-bit", OptionKind::kFlag},
    {"keep-fp32", OptionKind::kTexts, KeyUse::kBuild},
    {"max-error", OptionKind::kNumber, KeyUse::kEightBitBuild},
    {"output", OptionKind::kTexts, KeyUse::kBuild},
    {"plugin-dirs", OptionKind::kPaths},
    {"precision", OptionKind::kText, KeyUse::kBuild},
    {"quantize.group", OptionKind::kInteger, KeyUse::kBuild},
    {"quantize.rounding", OptionKind::kText, KeyUse::kBuild},
    {"quantize.weights", OptionKind::kText, KeyUse::kBuild},
    {"reference", OptionKind::kFlag, KeyUse::kBuild},
    {"report-saturation", OptionKind::kFlag, KeyUse::kBuild},
    {"share-windows", OptionKind::kFlag, KeyUse::kBuild},
    {"shape", OptionKind::kTexts},
    {"tf32", OptionKind::kFlag, KeyUse::kBuild},
    {"threads", OptionKind::kInteger},
    {"timing", OptionKind::kFlag, KeyUse::kBuild},
    {"timing-cache", OptionKind::kPath, KeyUse::kBuild},
    {"values", OptionKind::kTexts, KeyUse::kBuild},
    {"weights", OptionKind::kPath, KeyUse::kBuild},
    {"workspace-limit", OptionKind::kInteger, KeyUse::kBuild},
};

} // namespace kiln::core
