#include "tools/conformance/scene.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Precisions;
using enum Type;
using enum ops::PadMode;

/// An output must be dense, so core converts a view.
auto densified(Shape const& shape, Lying lying, Type type = kFloat32) {
    return [=](Scene& s) { s.graph().output(s.input(type, shape, {-99, 99}, lying), "y"); };
}

auto joined(std::vector<Shape> const& shapes, int64_t axis, Lying lying = kLinear) {
    return [=](Scene& s) {
        Values inputs;
        for (Shape const& shape : shapes) {
            inputs.push_back(s.input(shape, lying));
        }
        // A producer may write its part in place.
        inputs.push_back(ops::compute(s.graph(), Opcode::kNegate, {inputs[0]}));
        s.test(ops::Concat{axis}, inputs);
    };
}

CaseTable const kConvert(
    ops::Convert::op(),
    {
        {"transposed", densified({3, 67, 45}, kTransposed), kAll},
        {"transposed_tiles", densified({128, 192}, kTransposed)},
        {"channels_last", densified({2, 24, 9, 7}, kChannelsLast)},
        {"three_channels_last", densified({2, 3, 17, 20}, kChannelsLast)},
        {"three_planes_interleaved", densified({2, 40, 3}, kTransposed)},
        {"odd_planes_interleaved", densified({3, 15, 5}, kTransposed)},
        {"pitched", densified({5, 7, 32}, kPitched)},
        {"misaligned", densified({9, 64}, kMisaligned)},
        {"reversed", densified({4, 33}, kReversed)},
        {"bytes", densified({35, 70}, kTransposed, kUInt8), kFp32},
        {"bools", densified({6, 10}, kMisaligned, kBool), kFp32},
        {"halves", densified({35, 70}, kTransposed, kFloat16), kFp32},
        {"int64", densified({2, 5, 6, 7}, kChannelsLast, kInt64), kFp32},
        {"broadcast", [](Scene& s) { s.graph().output(ops::expand(s.graph(), s.input({5, 1}), {3, 5, 17}), "y"); }},
        {"many_axes",
         [](Scene& s) {
             s.graph().output(ops::transpose(s.graph(), s.input({2, 3, 4, 2, 5, 3}), {4, 0, 5, 2, 1, 3}), "y");
         }},
        {"dynamic", [](Scene& s) { densified({s.varying(0, 2, 3), 8, s.varying(1, 9, 40), 5}, kChannelsLast)(s); }},
        {"joined_rows", joined({{3, 5}, {3, 0}, {3, 18}}, 1)},
        {"joined_channels_last", joined({{2, 8, 5, 5}, {2, 16, 5, 5}}, 1, kChannelsLast)},
        {"joined_dynamic", [](Scene& s) { joined({{2, s.varying(0, 3, 7), 8}, {2, 1, 8}}, 1)(s); }},
    });

auto padded(Shape const& shape, ops::Pad const& pad, Lying lying = kLinear, Type type = kFloat32) {
    return [=](Scene& s) { s.test(pad, {s.input(type, shape, {-9, 9}, lying), s.input(type, {}, {1, 9})}); };
}

CaseTable const kPad(ops::Pad::op(),
                     {
                         {"constant", padded({2, 8, 5, 7}, {{0, 0, 1, 2}, {0, 0, 3, 0}}, kChannelsLast)},
                         {"bytes", padded({2, 8, 5, 7}, {{0, 0, 1, 2}, {0, 0, 3, 0}}, kChannelsLast, kInt8), kFp32},
                         {"cropping", padded({6, 9}, {{-2, 3}, {1, -4}}, kMisaligned)},
                         {"reflect", padded({3, 1, 4}, {{2, 2, 9}, {0, 1, 3}, kReflect})},
                         {"reflect_cropping", padded({7, 5}, {{-2, 2}, {3, -1}, kReflect})},
                         {"edge", padded({4, 5}, {{2, 0}, {1, 7}, kEdge})},
                         {"wrap", padded({3, 4}, {{4, 1}, {0, 9}, kWrap}, kLinear, kInt32), kFp32},
                         {"dynamic", [](Scene& s) { padded({s.varying(0, 3, 6), 5}, {{1, 0}, {2, 2}})(s); }},
                         {"dynamic_pads",
                          [](Scene& s) {
                              Dim const length = s.varying(2, 5, 12);
                              padded({2, length}, {{0, 1}, {0, Dim(8) - length}, kEdge})(s);
                          }},
                     });

CaseTable const kLiteral(ops::Literal::op(),
                         {
                             {"lengths",
                              [](Scene& s) {
                                  Dim const length = s.input({s.varying(0, 4, 9)}).dim(0);
                                  s.test(ops::Literal{kInt64, {3}, {length, -7, length * (int64_t{1} << 33)}}, {});
                                  s.test(ops::Literal{kInt32, {}, {floorDiv(length, 2)}}, {});
                                  s.test(ops::Literal{kBool, {2, 1}, {isLess(length, 5), 1}}, {});
                              },
                              kFp32},
                         });

CaseTable const
    kIota(ops::Iota::op(),
          {
              {"long", [](Scene& s) { s.test(ops::Iota{1031}, {}); }, kFp32},
              {"dynamic", [](Scene& s) { s.test(ops::Iota{s.input({s.varying(0, 5, 300)}).dim(0)}, {}); }, kFp32},
          });

/// The first two moments are within six standard errors.
auto noise(bool normal, double mean, double meanSquare) {
    return [=](Scene& s) {
        s.test(ops::Random{{100, 401}, normal, 7}, {});
        s.judge = [=](HostTensor const& tensor) {
            double sum = 0;
            double squares = 0;
            for (double const x : tensor.reals()) {
                sum += x;
                squares += x * x;
            }
            auto const count = static_cast<double>(tensor.count());
            double const slack = 6 * (normal ? std::sqrt(2.0) : 0.3) / std::sqrt(count);
            bool const fits = std::abs(sum / count - mean) < slack && std::abs(squares / count - meanSquare) < slack;
            return fits ? "" : text("has the moments ", sum / count, " and ", squares / count);
        };
    };
}

CaseTable const kRandom(ops::Random::op(), {
                                               {"uniform", noise(false, 0.5, 1.0 / 3), kFp32},
                                               {"normal", noise(true, 0, 1), kFp32},
                                           });

} // namespace
} // namespace kiln::test
