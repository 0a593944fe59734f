// Calibration: a program gives data, device ops gather statistics, an algorithm turns them into ranges, and
// rewrites turn ranges into scales. A tensor's range is the largest magnitude that its 8-bit form can hold.
#pragma once

#include <kiln/abi/host.h>

namespace kiln {

/// A histogram counts magnitudes by the leading bits of their float32 form: the exponent and 8 of the fraction.
/// The bins are the same for all data, so the counts do not depend on the order of the samples.
constexpr uint32_t kHistogramShift = 15;
constexpr int64_t kHistogramBins = 65536;

// The ops that core adds to watch a graph. The last input is a state that starts as zeros; the output is the next.

/// (x, int64 weight [], int64 state [kHistogramBins + 1]). Each element adds the weight to its bin. The state
/// ends with the float32 bits of the largest magnitude.
constexpr char const* kHistogramOp = "histogram";
/// (x, float32 state [C]): the largest magnitude at each position of the attribute "axis", by default the last.
constexpr char const* kChannelPeaksOp = "channelPeaks";
/// (x, int64 weight [], float32 state [C + 1]), with the attribute "axis", whose length is C: the weighted sum at each
/// position of that axis, and then the weighted number of elements in each.
constexpr char const* kChannelSumsOp = "channelSums";
/// (x, expected, int64 weight [], float32 state [2]): weighted sums of (x - expected)^2 and of expected^2.
constexpr char const* kDeviationOp = "deviation";

/// Of one tensor. All its elements were finite, and one was not zero.
struct Statistics {
    uint32_t size;
    /// kHistogramBins of them. Only their ratios have meaning.
    Span<int64_t> counts;
    double peak;
    /// kInt8 or kFloat8.
    Type target;
};

/// Frozen: it grows through queryInterface. All methods may be called from several threads.
class VCalibrationAlgorithm : public VObject {
public:
    virtual char const* name() const noexcept = 0;
    /// What a cache's first line calls it.
    virtual char const* title() const noexcept = 0;
    /// The names of its options. The setting of each is "calibration.options.NAME".
    virtual Span<char const*> options() const noexcept = 0;
    /// Above zero.
    virtual double range(Statistics const& statistics, VEnvironment const& environment,
                         VErrorSink& error) const noexcept = 0;

protected:
    ~VCalibrationAlgorithm() = default;
};

/// One input of one batch, dense and row-major.
struct BatchInput {
    char const* name;
    Type type;
    /// Core gives the profile's optimum. The source may point it at another shape within the profile.
    Span<int64_t> shape;
    /// Set by the source, and valid until its next call.
    void const* data;
    /// Whether `data` is in the device's memory. Core gives false.
    bool isOnDevice;
};

struct TensorRange {
    char const* tensor;
    double range;
};

/// Implemented by the program, and called on the building thread. Frozen: it grows through queryInterface.
class VCalibrationSource {
public:
    /// Ranges that the user set. They win over a cache and over data.
    virtual Span<TensorRange> ranges() noexcept = 0;
    /// The algorithm for when the setting "calibration.algorithm" names none, or null.
    virtual char const* algorithm() noexcept = 0;
    /// The shapes to calibrate at, or null for the build's first profile.
    virtual Profile const* profile() noexcept = 0;
    /// Empty when there is none. Valid until the next call.
    virtual Span<char> readCache(VErrorSink& error) noexcept = 0;
    virtual bool writeCache(Span<char> cache, VErrorSink& error) noexcept = 0;
    /// False spares the build of an engine to run batches on.
    virtual bool hasData() noexcept = 0;
    /// For the progress bar; 0 when unknown. Asked after the first batch.
    virtual size_t batchCount() noexcept = 0;
    /// Fills in batch number `index` and gives its weight, or 0 when there are no more. Indices count up from 0,
    /// and start again only with the setting "max-error".
    virtual int64_t readBatch(size_t index, BatchInput* inputs, size_t count, VErrorSink& error) noexcept = 0;
    virtual void* queryInterface(char const* id, uint32_t version) noexcept = 0;

protected:
    ~VCalibrationSource() = default;
};

/// For VGraph::queryInterface, with version 1. It gives a VRanges to the rewrites of Phase::kCalibrate.
constexpr char const* kRangesId = "kiln.ranges";

/// Implemented by core, and grows by appending. Tensors are known by name. The phase first runs on a copy of the
/// graph with nothing known, to learn what must be measured, so a rewrite asks for all it needs before it gives up.
class VRanges {
public:
    /// kInt8 or kFloat8.
    virtual Type target() const noexcept = 0;
    /// Above zero, or 0 when it is not known.
    virtual double range(ValueInfo const* value) noexcept = 0;
    /// The largest magnitude at each position of the last axis. Empty when they are not known.
    virtual Span<float> channelPeaks(ValueInfo const* value) noexcept = 0;
    /// In the first run, says that the model brings its own scales. Nothing is then calibrated.
    virtual void noteModelScales() noexcept = 0;
    /// Asked of each layer that could run in 8 bits. False when it must stay in float to meet "max-error".
    virtual bool mayQuantize(NodeInfo const* node) noexcept = 0;
    /// Keeps in the plan why a layer stays in float.
    virtual void explain(NodeInfo const* node, char const* reason) noexcept = 0;
    /// The mean at each position of `axis`, which has a constant length. Empty when they are not known.
    virtual Span<float> channelMeans(ValueInfo const* value, size_t axis) noexcept = 0;

protected:
    ~VRanges() = default;
};

} // namespace kiln
