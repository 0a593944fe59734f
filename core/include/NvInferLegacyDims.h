// Dimensions of a fixed rank.
#pragma once

#include "NvInferRuntimeCommon.h"

namespace nvinfer1 {

class KILN_VERSIONED Dims2 : public Dims {
public:
    Dims2() : Dims2(0, 0) {}
    Dims2(KILN_LENGTH first, KILN_LENGTH second) : Dims(Dims{2, {first, second}}) {}
};

class KILN_VERSIONED DimsHW : public Dims2 {
public:
    DimsHW() = default;
    DimsHW(KILN_LENGTH height, KILN_LENGTH width) : Dims2(height, width) {}

    KILN_LENGTH& h() { return d[0]; }
    KILN_LENGTH h() const { return d[0]; }
    KILN_LENGTH& w() { return d[1]; }
    KILN_LENGTH w() const { return d[1]; }
};

class KILN_VERSIONED Dims3 : public Dims2 {
public:
    Dims3() : Dims3(0, 0, 0) {}
    Dims3(KILN_LENGTH first, KILN_LENGTH second, KILN_LENGTH third) : Dims2(first, second) { d[nbDims++] = third; }
};

class KILN_VERSIONED Dims4 : public Dims3 {
public:
    Dims4() : Dims4(0, 0, 0, 0) {}
    Dims4(KILN_LENGTH first, KILN_LENGTH second, KILN_LENGTH third, KILN_LENGTH fourth) : Dims3(first, second, third) {
        d[nbDims++] = fourth;
    }
};

} // namespace nvinfer1
