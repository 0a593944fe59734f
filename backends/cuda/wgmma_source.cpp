#include "backends/cuda/wgmma_source.h"

namespace kiln::cuda {
namespace {

/// The depth and the types in the instruction's name.
char const* suffixFor(Type element) {
    switch (element) {
    case Type::kFloat32: return "k8.f32.tf32.tf32";
    case Type::kFloat16: return "k16.f32.f16.f16";
    case Type::kBFloat16: return "k16.f32.bf16.bf16";
    case Type::kFloat8: return "k32.f32.e4m3.e4m3";
    case Type::kInt8: return "k32.s32.s8.s8";
    default: return "k32.s32.u8.s8";
    }
}

} // namespace

std::string Wgmma::source(char const* name) const {
    std::string slots;
    std::string sums;
    int const count = columns / 2;
    for (int sum = 0; sum < count; ++sum) {
        slots += text(sum == 0 ? "%" : ", %", sum);
        sums += text(sum == 0 ? "" : ", ", hasFloatSums ? R"("+f")" : R"("+r")", "(sum[", sum / 4, "][", sum % 4, "])");
    }
    bool const isHeld = left == LeftOperand::kInRegisters;
    int const first = count + 2;
    std::string const leftSlots =
        isHeld ? text("{%", first, ", %", first + 1, ", %", first + 2, ", %", first + 3, "}") : text("%", first);
    std::string const leftOrder = isHeld ? "" : text(", ", int{isLeftTransposed});
    std::string const orders = sizeOf(element) == 2 ? text(leftOrder, ", ", int{isRightTransposed}) : "";
    return text("void ", name, "(", hasFloatSums ? "float" : "int", " (*sum)[4], ",
                isHeld ? "unsigned const*" : "UInt64", " left, UInt64 right, bool adds) {\n",
                "asm volatile(\"{ .reg .pred adds; setp.ne.b32 adds, %", count + 1,
                ", 0; wgmma.mma_async.sync.aligned.m64n", columns, suffixFor(element), " {", slots, "}, ", leftSlots,
                ", %", count, ", adds", isFloat(element) ? ", 1, 1" : "", orders, "; }\" : ", sums,
                R"( : "l"(right), "r"(int{adds}), )",
                isHeld ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))" : R"("l"(left))", "); }");
}

} // namespace kiln::cuda
