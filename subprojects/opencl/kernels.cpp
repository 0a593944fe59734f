#include "kernels.h"

#include <algorithm>

namespace opencl {
namespace {

using kiln::Opcode;

struct Formula {
    Opcode opcode;
    char const* expression;
};

constexpr Formula kFormulas[] = {
    {Opcode::kInput, "inputs[line.input]"},
    {Opcode::kConstant, "line.number"},
    {Opcode::kNegate, "-a"},
    {Opcode::kAbs, "fabs(a)"},
    {Opcode::kSqrt, "sqrt(a)"},
    {Opcode::kReciprocal, "1 / a"},
    {Opcode::kExp, "exp(a)"},
    {Opcode::kLog, "log(a)"},
    {Opcode::kTanh, "tanh(a)"},
    {Opcode::kErf, "erf(a)"},
    {Opcode::kRelu, "a < 0 ? 0 : a"},
    {Opcode::kSigmoid, "1 / (1 + exp(-a))"},
    {Opcode::kGelu, "a / 2 * erfc(-a * M_SQRT1_2_F)"},
    {Opcode::kAdd, "a + b"},
    {Opcode::kSubtract, "a - b"},
    {Opcode::kMultiply, "a * b"},
    {Opcode::kDivide, "a / b"},
    {Opcode::kMin, "isnan(a) || a < b ? a : b"},
    {Opcode::kMax, "isnan(a) || a > b ? a : b"},
};

char const* const kSource = R"(
typedef struct { long rank, dims[MAX_RANK], strides[MAX_RANK]; } View;
typedef struct { int opcode, first, second, input; float number; } ProgramLine;

#define PLACE(name) global char* name##Buffer, long name##Offset
#define AS(Type, name) ((global Type*)(name##Buffer + name##Offset))
#define FLOATS(name) AS(float, name)
#define COMMON long count, PLACE(views), PLACE(parameters), PLACE(y)
#define BEGIN long const index = get_global_id(0); \
    global View const* views = AS(View, views); if (index >= count) return;

// Where the element of a row-major index lies, counting only the first `rank` axes.
long positionOf(global View const* view, long rank, long index) {
    long position = 0;
    for (long axis = rank - 1; axis >= 0; index /= view->dims[axis--])
        position += index % view->dims[axis] * view->strides[axis];
    return position;
}
#define POSITION(number) positionOf(views + number, views[number].rank, index)

kernel void copy(COMMON, PLACE(x)) {
    BEGIN
    long const width = *AS(long, parameters);
    long const to = yOffset + POSITION(0) * width, from = xOffset + POSITION(1) * width;
    for (long byte = 0; byte < width; ++byte) yBuffer[to + byte] = xBuffer[from + byte];
}

// A line with a negative opcode ends the program.
kernel void pointwise(COMMON, PLACE(x1), PLACE(x2), PLACE(x3), PLACE(x4), PLACE(x5), PLACE(x6), PLACE(x7),
                      PLACE(x8)) {
    BEGIN
#define LOAD(number) x##number##Buffer ? FLOATS(x##number)[POSITION(number)] : 0
    float const inputs[] = {LOAD(1), LOAD(2), LOAD(3), LOAD(4), LOAD(5), LOAD(6), LOAD(7), LOAD(8)};
    float results[MAX_LINES] = {0};
    global ProgramLine const* lines = AS(ProgramLine, parameters);
    int done = 0;
    for (; lines[done].opcode >= 0; ++done) {
        ProgramLine const line = lines[done];
        float const a = results[line.first], b = results[line.second];
        switch (line.opcode) { CASES }
    }
    FLOATS(y)[index] = results[done - 1];
}

// The operands' leading axes are broadcast to the result's.
kernel void matmul(COMMON, PLACE(a), PLACE(b)) {
    BEGIN
    long const outer = views->rank - 2, rows = views->dims[outer], columns = views->dims[outer + 1];
    long const batch = index / columns / rows;
    global View const *left = views + 1, *right = views + 2;
    long const row = positionOf(left, outer, batch) + index / columns % rows * left->strides[outer];
    long const column = positionOf(right, outer, batch) + index % columns * right->strides[outer + 1];
    float sum = 0;
    for (long k = 0; k < left->dims[outer + 1]; ++k)
        sum += FLOATS(a)[row + k * left->strides[outer + 1]] * FLOATS(b)[column + k * right->strides[outer]];
    FLOATS(y)[index] = sum;
}

typedef struct { long groups, strides[2], dilations[2], pads[2]; } Window;

kernel void conv(COMMON, PLACE(x), PLACE(w)) {
    BEGIN
    global Window const* window = AS(Window, parameters);
    global long const *result = views[0].dims, *image = views[1].dims, *filter = views[2].dims;
    global long const *xStep = views[1].strides, *wStep = views[2].strides;
    long const plane = index / result[3] / result[2], map = plane % result[1];
    long const top = index / result[3] % result[2] * window->strides[0] - window->pads[0];
    long const left = index % result[3] * window->strides[1] - window->pads[1];
    long const first = plane / result[1] * xStep[0] + map / (result[1] / window->groups) * filter[1] * xStep[1];
    float sum = 0;
    for (long i = 0, row = top; i < filter[2]; ++i, row += window->dilations[0])
        for (long j = 0, column = left; j < filter[3]; ++j, column += window->dilations[1])
            if (row >= 0 && row < image[2] && column >= 0 && column < image[3])
                for (long c = 0; c < filter[1]; ++c)
                    sum += FLOATS(x)[first + c * xStep[1] + row * xStep[2] + column * xStep[3]] *
                           FLOATS(w)[map * wStep[0] + c * wStep[1] + i * wStep[2] + j * wStep[3]];
    FLOATS(y)[index] = sum;
}
)";

} // namespace

std::string kernelSource() {
    std::string header = "#define MAX_RANK " + std::to_string(kiln::kMaxRank) + "\n#define MAX_LINES " +
                         std::to_string(kMostInstructions) + "\n#define CASES";
    for (Formula const& formula : kFormulas) {
        header += " case " + std::to_string(static_cast<int>(formula.opcode)) +
                  ": results[done] = " + formula.expression + "; break;";
    }
    return header + kSource;
}

bool isSupported(kiln::Instruction const& instruction) {
    return instruction.type == kiln::Type::kFloat32 &&
           std::any_of(std::begin(kFormulas), std::end(kFormulas),
                       [&](Formula const& formula) { return formula.opcode == instruction.opcode; });
}

} // namespace opencl
