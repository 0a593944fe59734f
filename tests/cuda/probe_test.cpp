// The probe of the vendors' kernels, tried on kernels of the host that have the faults it is meant to find.
#include "backends/cublas/gemm.h"
#include "backends/cudnn/convolution.h"
#include "backends/vendor/verdicts.h"
#include "tests/support/support.h"

#include <filesystem>
#include <fstream>

namespace kiln::test {
namespace {

using cublas::Gemm;
using cudnn::Convolution;
using vendor::Operands;
using enum Type;

enum class Fault {
    kNone,
    /// Nine splits take equal shares of whole blocks of 64, and no one takes a short rest.
    kDropsTail,
    kReadsPastLines,
    kReadsResult,
    kReluLosesNan,
    kZeroesOverflow,
    kSaturatesInfinity,
    kNarrowsSum,
    kMultipliesOtherGroups,
    kMultipliesSkippedPixels,
};

constexpr int64_t kSplits = 9;
vendor::NativeEpilogue const kWholeEpilogue{2, 3, Opcode::kRelu};

float at(std::vector<char> const& bytes, Type type, int64_t index) {
    return loadElement<float>(bytes.data(), type, index);
}

void finish(Operands& operands, Type type, vendor::NativeEpilogue const& epilogue, Fault fault, float sum,
            int64_t index, int64_t column) {
    sum = fault == Fault::kNarrowsSum ? static_cast<float>(Float16(sum)) : sum;
    sum += fault == Fault::kReadsResult ? 0 * at(operands.result, type, index) : 0;
    sum += epilogue.residual ? at(operands.residual, type, index) : 0;
    sum += epilogue.bias ? at(operands.bias, type, column) : 0;
    if (epilogue.activation && (sum < 0 || (fault == Fault::kReluLosesNan && std::isnan(sum)))) {
        sum = 0;
    }
    sum = fault == Fault::kZeroesOverflow && std::isfinite(sum) && sum < -65504 ? 0 : sum;
    sum = fault == Fault::kSaturatesInfinity ? std::clamp(sum, -65504.0F, 65504.0F) : sum;
    storeElement(operands.result.data(), type, index, sum);
}

void multiply(Gemm const& gemm, Fault fault, Operands& operands) {
    auto const [count, rows, columns, depth] = gemm.sizes();
    auto const element = [&](std::vector<char> const& bytes, cublas::Matrix const& matrix, int64_t start, int64_t row,
                             int64_t column) {
        return at(bytes, gemm.arithmetic.type,
                  start + (matrix.isRowMajor ? row * matrix.pitch + column : column * matrix.pitch + row));
    };
    bool const dropsTail = fault == Fault::kDropsTail && depth > 64 && depth % (64 * kSplits) < kSplits;
    for (int64_t index = 0; index < count * rows * columns; ++index) {
        cublas::Steps const strides = gemm.batch.strides;
        int64_t const matrix = index / columns / rows;
        int64_t const row = index / columns % rows;
        float sum = 0;
        for (int64_t term = 0; term < depth - (dropsTail ? depth % 64 : 0); ++term) {
            sum += element(operands.input, gemm.left, matrix * strides.left, row, term) *
                   element(operands.weights, gemm.right, matrix * strides.right, term, index % columns);
        }
        sum += fault == Fault::kReadsPastLines ? 0 * element(operands.input, gemm.left, 0, row, depth) : 0;
        finish(operands, gemm.resultType, gemm.epilogue, fault, sum, index, index % columns);
    }
}

Gemm gemmOf(Type operands, Type result, cublas::Sizes sizes, vendor::NativeEpilogue const& epilogue = {},
            bool isTransposed = false) {
    auto const [count, rows, columns, depth] = sizes;
    TensorShape right = linearShape(operands, Ints{count, depth, columns});
    if (isTransposed) {
        right.strides[1] = 1;
        right.strides[2] = depth;
    }
    cublas::Batches const batches(linearShape(operands, Ints{count, rows, depth}), right,
                                  linearShape(result, Ints{count, rows, columns}));
    return {batches, {}, {operands, false}, result, epilogue};
}

std::string faultOf(Gemm const& gemm, Fault fault, bool depthVaries = false) {
    std::string found;
    for (Gemm const& specimen : specimensOf(gemm, depthVaries, kSplits)) {
        EXPECT_EQ(specimen.form(), gemm.form());
        found += vendor::faultOf(specimen.sums(), [&](Operands& operands) { multiply(specimen, fault, operands); });
    }
    return found;
}

/// One element of a convolution along two axes, by the definition.
float sumOf(Convolution const& c, Fault fault, Operands const& operands, int64_t pixel, int64_t filter) {
    Type const type = c.arithmetic.type;
    int64_t const groups = (c.isTransposed ? c.output[1] : c.input[1]) / c.weights[1];
    int64_t const channels = c.input[1] / groups;
    int64_t const filters = c.output[1] / groups;
    int64_t const pixels = c.input[2] * c.input[3];
    Ints const place{pixel / c.output[3] % c.output[2], pixel % c.output[3]};
    float sum = 0;
    for (int64_t source = 0; source < pixels; ++source) {
        Ints const from{source / c.input[3], source % c.input[3]};
        int64_t tap = 0;
        bool isNear = true;
        bool isTap = true;
        for (size_t axis = 0; axis < 2; ++axis) {
            int64_t const reach = c.pads[axis] + (c.isTransposed ? place[axis] - from[axis] * c.strides[axis]
                                                                 : from[axis] - place[axis] * c.strides[axis]);
            isNear = isNear && reach >= 0 && reach <= c.weights[axis + 2] * c.dilations[axis];
            isTap = isTap && reach % c.dilations[axis] == 0 && reach / c.dilations[axis] < c.weights[axis + 2];
            tap = tap * c.weights[axis + 2] + reach / c.dilations[axis];
        }
        for (int64_t channel = 0; isNear && channel < c.input[1]; ++channel) {
            int64_t const line = pixel / c.output[3] / c.output[2] * pixels + source;
            float const input = at(operands.input, type, line * c.input[1] + channel);
            int64_t const taps = c.weights[2] * c.weights[3];
            int64_t const weight = c.isTransposed ? (channel * taps + tap) * filters + filter % filters
                                                  : (filter * taps + tap) * channels + channel % channels;
            bool const isOfGroup = channel / channels == filter / filters;
            if (isTap && isOfGroup) {
                sum += input * at(operands.weights, type, weight);
            } else if (fault == (isOfGroup ? Fault::kMultipliesSkippedPixels : Fault::kMultipliesOtherGroups)) {
                sum += input * 0;
            }
        }
    }
    return sum;
}

std::string faultOf(Convolution const& convolution, Fault fault) {
    Convolution const c = convolution.specimen();
    return vendor::faultOf(c.sums(), [&](Operands& operands) {
        for (int64_t index = 0; index < toInt(volume(toShape(c.output))); ++index) {
            int64_t const filter = index % c.output[1];
            finish(operands, c.arithmetic.type, c.epilogue, fault,
                   sumOf(c, fault, operands, index / c.output[1], filter), index, filter);
        }
    });
}

Convolution grouped(Type type, vendor::NativeEpilogue const& epilogue = {}) {
    return {{8, 32, 57, 40}, {6, 16, 3, 3}, {8, 6, 29, 38}, {2, 1}, {1, 2}, {1, 1}, {type, false}, epilogue};
}

Convolution upsampling(Type type) {
    return {{1, 28, 20, 20}, {28, 3, 3, 3}, {1, 6, 40, 40}, {2, 2}, {1, 1}, {1, 1}, {type, false}, {}, true};
}

TEST(VendorProbe, PassesRightKernels) {
    for (Type const type : {kFloat32, kFloat16, kBFloat16}) {
        EXPECT_EQ(faultOf(gemmOf(type, type, {1, 1, 8, 11528}), Fault::kNone), "");
        EXPECT_EQ(faultOf(gemmOf(type, type, {3, 1000, 5, 131}, kWholeEpilogue, true), Fault::kNone), "");
        EXPECT_EQ(faultOf(gemmOf(type, kFloat32, {1, 3, 1, 40}), Fault::kNone, true), "");
        EXPECT_EQ(faultOf(grouped(type, kWholeEpilogue), Fault::kNone), "");
        EXPECT_EQ(faultOf(upsampling(type), Fault::kNone), "");
    }
    EXPECT_EQ(faultOf(gemmOf(kFloat8, kFloat16, {1, 7, 16, 256}, kWholeEpilogue, true), Fault::kNone), "");
}

TEST(VendorProbe, FindsALostTailAtJustTheDepthsThatLoseIt) {
    for (Type const type : {kFloat16, kBFloat16}) {
        EXPECT_EQ(faultOf(gemmOf(type, type, {1, 4, 8, 11528}), Fault::kDropsTail),
                  "with ordinary operands it gives 214.000000 for 4.000000");
        EXPECT_EQ(faultOf(gemmOf(type, type, {1, 4, 8, 11536}), Fault::kDropsTail), "");
    }
}

TEST(VendorProbe, FindsALostTailAtAnotherDepthOfARange) {
    EXPECT_NE(faultOf(gemmOf(kFloat16, kFloat16, {1, 4, 8, 4096}), Fault::kDropsTail, true), "");
}

TEST(VendorProbe, FindsEachFaultOfAProduct) {
    auto const found = [](Fault fault, vendor::NativeEpilogue const& epilogue = {}) {
        std::string const all = faultOf(gemmOf(kFloat16, kFloat16, {1, 9, 8, 24}, epilogue), fault);
        return all.substr(0, all.find(" it gives"));
    };
    EXPECT_EQ(found(Fault::kReadsPastLines), "with ordinary operands");
    EXPECT_EQ(found(Fault::kReadsResult), "with ordinary operands");
    EXPECT_EQ(found(Fault::kReluLosesNan, kWholeEpilogue), "with one NaN");
    EXPECT_EQ(found(Fault::kSaturatesInfinity), "with one infinity");
    EXPECT_EQ(found(Fault::kZeroesOverflow), "with one large input");
    EXPECT_EQ(found(Fault::kNarrowsSum, {.bias = 2}), "with a large sum that its epilogue brings back");
    EXPECT_EQ(found(Fault::kNarrowsSum, {.residual = 2}), "with a large sum that its epilogue brings back");
}

TEST(VendorProbe, FindsTapsOfZero) {
    for (Fault const fault : {Fault::kMultipliesOtherGroups, Fault::kMultipliesSkippedPixels}) {
        EXPECT_TRUE(faultOf(grouped(kFloat32), fault).starts_with("with one NaN"));
        EXPECT_TRUE(faultOf(upsampling(kFloat16), fault).starts_with("with one NaN"));
    }
}

TEST(VendorProbe, HasOneSpecimenForAllImages) {
    Convolution other = grouped(kFloat16);
    other.input = {1, 32, 1, 300};
    other.output = {1, 6, 1, 298};
    EXPECT_EQ(other.specimen().description(), grouped(kFloat16).specimen().description());
    other.pads[0] = 0;
    EXPECT_NE(other.specimen().description(), grouped(kFloat16).specimen().description());
}

/// How far the product is from the nearest one of its form for which the library was searched.
double distanceToLandmark(Gemm const& optimum, cublas::Ranges const& ranges, Gemm const& gemm) {
    std::vector<Gemm> landmarks = landmarksOf(optimum, ranges);
    landmarks.push_back(optimum);
    double nearest = INFINITY;
    for (Gemm const& landmark : landmarks) {
        if (landmark.form() == gemm.form()) {
            nearest = std::min(nearest, distanceBetween(landmark.sizes(), gemm.sizes()));
        }
    }
    return nearest;
}

TEST(VendorLandmarks, CoverRowsWithoutABound) {
    auto const linear = [](int64_t rows) { return gemmOf(kFloat16, kFloat16, {1, rows, 768, 3072}); };
    cublas::Ranges ranges{{1, 1}, {0, INT64_MAX}, {768, 768}, {3072, 3072}};
    EXPECT_LT(landmarksOf(linear(128), ranges).size(), 20);
    for (int64_t const rows : {1, 2, 3, 77, 1000, 50001, 100000000}) {
        EXPECT_LE(distanceToLandmark(linear(128), ranges, linear(rows)), 1.5) << rows;
    }
    ranges.rows = {128, 128};
    EXPECT_TRUE(landmarksOf(linear(128), ranges).empty());
}

TEST(VendorLandmarks, CoverEveryAlignmentOfALengthThatVaries) {
    auto const mixing = [](int64_t length) { return gemmOf(kFloat16, kFloat16, {12, length, 64, length}); };
    for (int64_t length = 2; length <= 512; ++length) {
        EXPECT_LE(distanceToLandmark(mixing(77), {{12, 96}, {1, 512}, {64, 64}, {1, 512}}, mixing(length)), 4)
            << length;
    }
}

class VendorVerdicts : public testing::Test, public VEnvironment {
public:
    char const* setting(char const* key) const noexcept override {
        return std::string_view(key) == "cuda.cache-dir" ? mFolder.c_str() : nullptr;
    }
    void log(Severity /*severity*/, char const* /*message*/) const noexcept override {}

protected:
    ~VendorVerdicts() override { std::filesystem::remove_all(mFolder); }

    bool passes(std::string const& subject, char const* fault, char const* library = "L 1", char const* device = "G") {
        return vendor::Verdicts(*this, library, device).passes(subject, [&] { return ++mProbes, fault; });
    }
    /// A new process knows only what is on disk, and so does this one under a new name for the folder.
    void forget() { mFolder += "/"; }

    std::string mFolder = std::filesystem::temp_directory_path() / text("kiln-verdicts-", getpid());
    int mProbes = 0;
};

TEST_F(VendorVerdicts, AreKeptForEachLibraryAndDevice) {
    for (int process = 0; process < 2; ++process, forget()) {
        for (int time = 0; time < 2; ++time) {
            EXPECT_TRUE(passes("right", ""));
            EXPECT_FALSE(passes("wrong", "a fault"));
            EXPECT_FALSE(passes("right", "a new fault", "L 2"));
            EXPECT_TRUE(passes("wrong", "", "L 1", "H"));
        }
    }
    EXPECT_EQ(mProbes, 4);
}

TEST_F(VendorVerdicts, AreMadeAgainWhenDamaged) {
    EXPECT_TRUE(passes("damaged", ""));
    std::ofstream(std::filesystem::directory_iterator(mFolder)->path()) << "passed";
    forget();
    EXPECT_FALSE(passes("damaged", "a fault"));
}

TEST_F(VendorVerdicts, AreNotMadeOfAProbeThatCouldNotRun) {
    auto const broken = []() -> std::string { fail("out of memory"); };
    EXPECT_TRUE(failsWith("out of memory", [&] { vendor::Verdicts(*this, "L 1", "G").passes("later", broken); }));
    EXPECT_TRUE(passes("later", ""));
}

} // namespace
} // namespace kiln::test
