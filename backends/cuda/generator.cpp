#include "backends/cuda/generator.h"

#include "backends/cuda/checks.h"

#include <algorithm>

namespace kiln::cuda {
namespace {

/// "Index i0, Index i1" for the prefix "Index i".
std::string coordinateList(Space const& space, char const* prefix) {
    std::string list;
    for (size_t group = 0; group < space.groups.size(); ++group) {
        list += text(group == 0 ? "" : ", ", prefix, group);
    }
    return list;
}

bool isByte(Type type) { return type == Type::kInt8 || type == Type::kUInt8; }

/// Whether an epilogue gets the sums of an 8-bit product. Its operands follow that product's weights.
bool followsBytes(Task const& task, size_t firstOperand) {
    if (firstOperand < 2 || firstOperand > task.inputs.size()) {
        return false;
    }
    Value const weights = task.input(firstOperand - 1);
    return isByte(task.input().type()) && weights.isConstant() && weights.type() == Type::kInt8;
}

Accuracy accuracyOf(Task const& task, Program const& program, bool takesByteSums) {
    bool const givesNarrow = std::all_of(task.outputs.begin(), task.outputs.end(), [&](Port const& port) {
        return sizeOf(port.type) == 2 ||
               (sizeOf(port.type) == 1 && port.type != Type::kBool && sizeOf(task.precision) == 2);
    });
    bool const isRounded = takesByteSums || (!program.empty() && isByte(program.back().type));
    if (!givesNarrow) {
        return Accuracy::kFull;
    }
    return isRounded && task.settings().setting("precision") == "int8" ? Accuracy::kCoarse : Accuracy::kQuick;
}

} // namespace

std::string deviceName(Type type) {
    static constexpr char const* kNames[kTypeCount] = {"Float32", "Float16", "BFloat16", "Float64", "Float8",
                                                       "Int8",    "UInt8",   "Int32",    "Int64",   "Bool"};
    return kNames[static_cast<int>(type)];
}

Type accumulatorFor(Type type) {
    if (sizeOf(type) == 8) {
        return type;
    }
    return isFloat(type) ? Type::kFloat32 : Type::kInt32;
}

Program passThrough(Type type) { return {{Opcode::kInput, type}}; }

std::string realLiteral(double value) { return text("__longlong_as_double(", bitCast<uint64_t>(value), "ULL)"); }

Generator::Generator(Task const& task, Dim workspaceBytes) : mTask(task), mWorkspaceBytes(workspaceBytes) {
    for (Values const& values : {task.self().inputs(), task.self().outputs()}) {
        for (Value const value : values) {
            noteMagnitude(value.count());
        }
    }
}

void Generator::real(std::string const& name, double value) { define(text("#define ", name, " ", realLiteral(value))); }

void Generator::type(std::string const& name, Type type) { define(text("using ", name, " = ", deviceName(type), ";")); }

void Generator::define(std::string const& line) { mDefinitions += line + "\n"; }

void Generator::size(std::string const& name, Dim value) {
    mMethods += text("Index ", name, "() const { return ", expression(value), "; }\n");
}

void Generator::sizes(std::string const& name, Shape const& values) {
    mMethods += text("Pack<Index, ", values.size(), "> ", name, "() const { return ", expressions(values), "; }\n");
}

void Generator::reals(std::string const& name, Reals const& values) {
    mMethods += text("Pack<double, ", values.size(), "> ", name, "() const { return {{");
    for (double const value : values) {
        mMethods += realLiteral(value) + ", ";
    }
    mMethods += "}}; }\n";
}

void Generator::tensor(std::string const& name, Operand const& operand) {
    std::string const type =
        text("Tensor<", deviceName(operand.type), ", ", operand.shape.size(), ", ", operand.keepsFinite, ">");
    std::string members = text("{", pointer(operand), ", ");
    members += expressions(operand.shape) + ", ";
    members += expressions(operand.strides) + "}";
    if (isWatched(mTask, operand)) {
        method(name, watched(*this, operand, type + members));
    } else {
        mMethods += text(type, " ", name, "() const { return ", members, "; }\n");
    }
}

void Generator::view(std::string const& name, Operand const& operand, Space const& space) {
    std::string const plain = viewExpression(operand, space);
    method(name, isWatched(mTask, operand) ? watched(*this, operand, plain) : plain);
}

void Generator::view(std::string const& name, Operand const& operand) {
    Space space{operand.shape, {}};
    for (int64_t axis = 0; axis < std::ssize(operand.shape); ++axis) {
        space.groups.push_back({axis});
    }
    view(name, operand, space);
}

void Generator::program(std::string const& name, Program const& program, std::vector<Operand> const& operands,
                        Space const& space, Lookups const& lookups) {
    addProgram(name, program, operands, space, lookups, 0, accuracyOf(mTask, program, false));
}

void Generator::epilogue(std::string const& name, Program const& program, size_t firstOperand, Space const& space,
                         size_t results) {
    std::vector<Operand> operands;
    for (size_t input = results; input < inputCount(program); ++input) {
        operands.push_back(inputOf(mTask, firstOperand + input - results));
    }
    addProgram(name, program, operands, space, {}, results,
               accuracyOf(mTask, program, followsBytes(mTask, firstOperand)));
}

Dispatch Generator::compile(std::string const& kernel, Grid const& grid) const {
    // Neither array of Arguments may be empty.
    std::vector<Operand> const pointers = mPointers.empty() ? std::vector{outputOf(mTask)} : mPointers;
    Shape const sizes = mSizes.empty() ? Shape{0} : mSizes;
    std::string source = text("constexpr int kThreads = ", grid.threads, ";\n");
    source += "#include \"operations.cuh\"\n#include \"views.cuh\"\n" + mDefinitions;
    source += text("struct Arguments {\nvoid* pointerSlots[", pointers.size(), "];\nInt64 sizeSlots[", sizes.size());
    source += text("];\n", mMethods, "};\n#include \"", kernel, ".cuh\"\n");
    auto const compileWith = [source, kernel, &services = servicesOf(*mTask.device)](char const* index,
                                                                                     VCodeStore* code) {
        std::string const whole =
            text("using Index = ", index, ";\nusing UnsignedIndex = unsigned ", index, ";\n", source);
        Checked checked;
        return checked(services.compile(whole.c_str(), kernel.c_str(), code, checked));
    };
    auto const isLarge = [](Dim dim) { return needsWideIndex(optimumOf(dim)); };
    Dispatch dispatch{nullptr, grid, mWorkspaceBytes, pointers, sizes, mChecks};
    // The node's own symbols have no values yet when a launch is set up.
    bool const isWide =
        std::ranges::any_of(mLargeDims, isLarge) || (!mLargeDims.empty() && !mTask.node->symbols.empty());
    dispatch.function = compileWith(isWide ? "long long" : "int", mTask.code);
    if (!isWide && !mLargeDims.empty()) {
        dispatch.magnitudes = mLargeDims;
        dispatch.wideFunction = [compileWith] { return compileWith("long long", nullptr); };
        // A plan holds every kernel that its ranges call for. Without a limit, the rare run that needs this compiles
        // it.
        if (std::ranges::none_of(mLargeDims, [](Dim dim) { return rangeOf(dim).max == INT64_MAX; })) {
            compileWith("long long", mTask.code);
        }
    }
    return dispatch;
}

std::string Generator::expression(Dim value) {
    noteMagnitude(value);
    if (value.isConstant()) {
        return text("Index(", value.value, "LL)");
    }
    size_t const slot = std::find(mSizes.begin(), mSizes.end(), value) - mSizes.begin();
    if (slot == mSizes.size()) {
        mSizes.push_back(value);
    }
    return text("Index(sizeSlots[", slot, "])");
}

std::string Generator::expressions(Shape const& values) {
    std::string list;
    for (Dim const value : values) {
        list += expression(value) + ", ";
    }
    return "{{" + list + "}}";
}

std::string Generator::pointer(Operand const& operand) {
    // A view of a larger tensor reaches further than its own count.
    for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
        noteMagnitude(operand.shape[axis] * operand.strides[axis]);
    }
    mPointers.push_back(operand);
    return text("static_cast<", deviceName(operand.type), "*>(pointerSlots[", mPointers.size() - 1, "])");
}

void Generator::method(std::string const& name, std::string const& expression) {
    mMethods += text("auto ", name, "() const { return ", expression, "; }\n");
}

std::string Generator::faultWord(Check check) {
    define("#include \"faults.cuh\"");
    mPointers.push_back({Operand::Home::kFaultWord, mChecks.size()});
    mChecks.push_back(std::make_shared<Check const>(std::move(check)));
    return text("static_cast<FaultWord*>(pointerSlots[", mPointers.size() - 1, "])");
}

std::string Generator::viewExpression(Operand const& operand, Space const& space) {
    std::string offset = "Index(0)";
    for (size_t group = 0; group < space.groups.size(); ++group) {
        std::vector<Stretch> const stretches = stretchesOf(operand, space, group);
        std::string rest = text("UnsignedIndex(i", group, group + 1 == space.groups.size() ? " + lane)" : ")");
        for (size_t index = 0; index < stretches.size(); ++index) {
            bool const isOutermost = index + 1 == stretches.size();
            std::string const length = isOutermost ? "" : "UnsignedIndex(" + expression(stretches[index].length) + ")";
            if (stretches[index].stride != 0) {
                offset += text(" + Index(", rest, isOutermost ? "" : " % ", length, ") * ");
                offset += expression(stretches[index].stride);
            }
            rest += " / " + length;
        }
    }
    return text("makeView<", contiguousWidth(operand, space), ", ", uniformWidth(operand, space), ", ",
                operand.keepsFinite, ">(", pointer(operand), ", [this](int lane, ", coordinateList(space, "Index i"),
                ") { return ", offset, "; })");
}

std::string Generator::lookupExpression(Operand const& table, Operand const& indices, Space const& space) {
    define("#include \"indices.cuh\"");
    Shape shape = permuted(space.shape, space.groups[1]);
    shape.insert(shape.begin(), table.shape[0]);
    std::string const rows = viewExpression(table, {shape, {{0}, axesBetween(1, std::ssize(shape))}});
    std::string const numbers = viewExpression(indices, flatSpace(permuted(space.shape, space.groups[0])));
    return text("makeLookup(", rows, ", ", numbers, ", ", expression(table.shape[0]), ")");
}

void Generator::addProgram(std::string const& name, Program const& program, std::vector<Operand> const& operands,
                           Space const& space, Lookups const& lookups, size_t results, Accuracy accuracy) {
    std::vector<Type> types;
    std::string loads;
    for (Operand const& operand : operands) {
        std::string const viewName = text(name, "Operand", types.size());
        auto const lookup = lookups.find(types.size());
        method(viewName, lookup == lookups.end() ? viewExpression(operand, space)
                                                 : lookupExpression(operand, lookup->second, space));
        loads += text(viewName, "().load<kLanes>(", coordinateList(space, "i"), "), ");
        types.push_back(operand.type);
    }
    define(programSource(name + "Function", program, types, results, accuracy));
    mMethods += text("template <int kLanes> ", name, "Function<kLanes> ", name, "(", coordinateList(space, "Index i"),
                     ") const { return {", loads, "}; }\n");
}

void Generator::noteMagnitude(Dim value) {
    DimRange const range = rangeOf(value);
    if ((needsWideIndex(range.max) || needsWideIndex(range.min)) && std::ranges::count(mLargeDims, value) == 0) {
        mLargeDims.push_back(value);
    }
}

} // namespace kiln::cuda
