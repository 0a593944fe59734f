// Specialises a file of kernels/cuda for a node. It writes constants and a struct Arguments, through whose
// methods the kernel reaches its sizes, tensors and programs. Constant Dims become literals and the others
// kernel arguments, so one source serves static and dynamic shapes, and equal nodes give equal text.
// `Index` is int, but in the runs where a size or a tensor needs more.
#pragma once

#include "backends/cuda/dispatch.h"
#include "backends/cuda/program_source.h"

#include <kiln/sdk/program.h>

#include <map>

namespace kiln::cuda {

/// The type's name in prelude.cuh.
std::string deviceName(Type type);
/// The type in which sums of `type` are kept.
Type accumulatorFor(Type type);
/// The program that gives its one input.
Program passThrough(Type type);
/// An exact literal, of type double.
std::string realLiteral(double value);

class Generator {
public:
    /// The indices of those operands that are tables, by the operands' numbers.
    using Lookups = std::map<size_t, Operand>;

    /// `workspaceBytes` covers the scratch() operands, and must be the same for all dispatches of a kernel.
    explicit Generator(Task const& task, Dim workspaceBytes = 0);

    /// A constexpr integer `name`; also for bools and enums.
    template <typename Number>
    void constant(std::string const& name, Number value) {
        define(text("constexpr auto ", name, " = ", static_cast<int64_t>(value), ";"));
    }
    /// A double that the kernel reads as `name`.
    void real(std::string const& name, double value);
    void type(std::string const& name, Type type);
    /// Any line, ahead of Arguments and after views.cuh and operations.cuh.
    void define(std::string const& line);

    /// a.name() gives an Index.
    void size(std::string const& name, Dim value);
    /// a.name() gives a Pack of Index.
    void sizes(std::string const& name, Shape const& values);
    /// a.name() gives a Pack of double.
    void reals(std::string const& name, Reals const& values);
    /// a.name() gives a Tensor of views.cuh.
    void tensor(std::string const& name, Operand const& operand);
    /// a.name() gives a View of views.cuh, with a coordinate for each group of `space`.
    void view(std::string const& name, Operand const& operand, Space const& space);
    /// Likewise, with a coordinate for each axis.
    void view(std::string const& name, Operand const& operand);

    /// a.name<kWidth>(coordinates...) loads a pack of each operand, by the rules of View::load, and gives a
    /// function object. Calling that with nothing gives the Pack of results, in their Wide type, or as
    /// Float8 when the program ends in a cast to that. With `lookups`, the space has rows and columns.
    void program(std::string const& name, Program const& program, std::vector<Operand> const& operands,
                 Space const& space, Lookups const& lookups = {});
    /// Like program(), but the function object takes input 0 as a Pack of any type. Input 1 is the node's input
    /// `firstOperand`, and so on. An empty program gives its input back. With more `results`, it takes as many inputs.
    void epilogue(std::string const& name, Program const& program, size_t firstOperand, Space const& space,
                  size_t results = 1);

    /// a.name() gives the value of `expression`, which may call the methods before it.
    void method(std::string const& name, std::string const& expression);
    /// An expression of the Index `value`.
    std::string expression(Dim value);
    /// An expression of the FaultWord* of faults.cuh through which the kernel raises `check`.
    std::string faultWord(Check check);
    Task const& task() const { return mTask; }

    /// Compiles `kernel`.cuh, whose KILN_KERNEL has the same name.
    Dispatch compile(std::string const& kernel, Grid const& grid) const;

private:
    std::string expressions(Shape const& values);
    std::string pointer(Operand const& operand);
    std::string viewExpression(Operand const& operand, Space const& space);
    std::string lookupExpression(Operand const& table, Operand const& indices, Space const& space);
    void addProgram(std::string const& name, Program const& program, std::vector<Operand> const& operands,
                    Space const& space, Lookups const& lookups, size_t results, Accuracy accuracy);
    void noteMagnitude(Dim value);

    Task mTask;
    Dim mWorkspaceBytes;
    std::string mDefinitions;
    std::string mMethods;
    std::vector<Operand> mPointers;
    Shape mSizes;
    std::vector<CheckPtr> mChecks;
    /// Those that may need a wide index.
    Shape mLargeDims;
};

} // namespace kiln::cuda
