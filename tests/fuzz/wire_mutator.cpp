// Changes one field of a protobuf message, at any depth, and keeps the lengths around it right. A change to plain
// bytes nearly always breaks one, and is refused before any of Kiln's own code has seen it.
#include "tests/fuzz/dice.h"

#include <google/protobuf/unknown_field_set.h>

#include <cmath>
#include <cstring>

namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

class Mutator {
public:
    explicit Mutator(unsigned seed) : mDice(seed) {}

    /// Bytes that parse as a message are taken for one.
    void change(std::string& bytes) {
        UnknownFieldSet message;
        if (mDice.below(32) == 0 || !message.ParseFromString(bytes) || message.empty()) {
            return changeLeaf(bytes);
        }
        int const index = choose(message);
        UnknownField& field = *message.mutable_field(index);
        if (size_t const action = mDice.below(24); action == 0) {
            message.DeleteSubrange(index, 1);
        } else if (action == 1) {
            message.AddField(UnknownField(field));
        } else if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
            change(*field.mutable_length_delimited());
        } else if (field.type() == UnknownField::TYPE_VARINT) {
            field.set_varint(mDice.number());
        } else if (field.type() == UnknownField::TYPE_FIXED32) {
            field.set_fixed32(mDice());
        } else if (field.type() == UnknownField::TYPE_FIXED64) {
            field.set_fixed64(mDice.number());
        }
        message.SerializeToString(&bytes);
    }

private:
    /// A field with more in it is chosen more often.
    int choose(UnknownFieldSet const& message) {
        std::vector<double> weights;
        for (int index = 0; index < message.field_count(); ++index) {
            UnknownField const& field = message.field(index);
            bool const hasLength = field.type() == UnknownField::TYPE_LENGTH_DELIMITED;
            weights.push_back(std::sqrt(hasLength ? field.length_delimited().size() + 1 : 16));
        }
        return std::discrete_distribution<int>(weights.begin(), weights.end())(mDice);
    }

    void changeLeaf(std::string& bytes) {
        constexpr char const* kDigits = "0123456789";
        constexpr size_t kRoom = 16;
        size_t const size = bytes.size();
        size_t const digit = bytes.find_first_of(kDigits, mDice.below(size + 1));
        int64_t const value = mDice.number();
        if (size_t const action = mDice.below(3); action == 0 && digit != std::string::npos) {
            bytes.replace(digit, bytes.find_first_not_of(kDigits, digit) - digit, std::to_string(value));
        } else if (action == 1 && size > 0 && size % sizeof value == 0) {
            std::memcpy(&bytes[mDice.below(size / sizeof value) * sizeof value], &value, sizeof value);
        } else {
            bytes.resize(size + kRoom);
            bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
        }
    }

    kiln::fuzz::Dice mDice;
};

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(char* bytes, size_t size, size_t maxSize, unsigned seed) {
    std::string file(bytes, size);
    Mutator(seed).change(file);
    return file.copy(bytes, maxSize);
}
