// References compute in double for floating types, and in int64_t for the others. `Number` is one of the two.
#pragma once

#include <kiln/sdk/half.h>
#include <kiln/sdk/run.h>

namespace kiln::layers {

/// Calls `body` with a zero of the Number that holds `type`.
template <typename Body>
void withNumber(Type type, Body const& body) {
    if (isFloat(type)) {
        body(double{});
    } else {
        body(int64_t{});
    }
}

/// `count` elements that lie `step` apart.
template <typename Number>
void load(void const* from, Type type, int64_t step, int64_t count, Number* to);
/// Floats round to nearest, and integers wrap.
template <typename Number>
void store(Number const* from, int64_t count, void* to, Type type, int64_t step);

/// Between floating types.
void convertFloats(void const* from, Type fromType, int64_t fromStep, int64_t count, void* to, Type toType,
                   int64_t toStep);

template <typename Number>
std::vector<Number> loadInput(Run run, size_t index = 0) {
    std::vector<Number> numbers(volume(run.input(index)));
    load(run.in(index), run.input(index).type, 1, std::ssize(numbers), numbers.data());
    return numbers;
}

template <typename Number>
void storeOutput(Run run, std::vector<Number> const& numbers, size_t index = 0) {
    store(numbers.data(), std::ssize(numbers), run.out(index), run.output(index).type, 1);
}

/// The least and the greatest value of an integer or bool type.
DimRange limitsOf(Type type);
/// Truncates into an integer type; NaN gives 0.
int64_t saturate(double number, Type type);

/// Whether `left` sorts after `right`, with NaN after everything.
template <typename Number>
bool isAbove(Number left, Number right) {
    return !std::isnan(right) && (std::isnan(left) || left > right);
}

/// NaN wins, also in larger().
template <typename Number>
Number smaller(Number left, Number right) {
    return std::isnan(left) || left < right ? left : right;
}

template <typename Number>
Number larger(Number left, Number right) {
    return isAbove(left, right) ? left : right;
}

/// sums [rows, columns] += left [rows, depth] . right [depth, columns], all row-major.
template <typename Number>
void addProduct(Number const* left, Number const* right, Number* sums, int64_t rows, int64_t depth, int64_t columns);

/// In place, over `count` numbers that lie `step` apart.
void softmaxOf(double* row, int64_t count, int64_t step, bool logarithm);

} // namespace kiln::layers
