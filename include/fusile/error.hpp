// What Fusile throws. A message names the op, the shapes or values at fault, and the remedy.
#pragma once

#include <stdexcept>

namespace fusile {

/// The base of every exception that Fusile throws.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// An argument has the right type and a wrong value.
class ValueError : public Error {
public:
    using Error::Error;
};

/// Shapes do not fit the op or each other, or an axis does not exist.
class ShapeError : public ValueError {
public:
    using ValueError::ValueError;
};

/// An op does not take this dtype, or this mix of dtypes.
class TypeError : public Error {
public:
    using Error::Error;
};

/// An index is out of range. One held in a tensor is reported when the result is read.
class IndexError : public Error {
public:
    using Error::Error;
};

/// A device has no room for a buffer.
class MemoryError : public Error {
public:
    using Error::Error;
};

/// A file cannot be read or written, or is not what it claims to be.
class FileError : public Error {
public:
    using Error::Error;
};

/// A device is unknown, unavailable, or has failed.
class DeviceError : public Error {
public:
    using Error::Error;
};

/// A device's compiler rejected a kernel. The message holds its log.
class CompileError : public DeviceError {
public:
    using DeviceError::DeviceError;
};

/// The ranks of a job could not meet: one has exited, is late, or called something else.
class CollectiveError : public DeviceError {
public:
    using DeviceError::DeviceError;
};

/// A fault in Fusile itself. Please report it.
class InternalError : public Error {
public:
    using Error::Error;
};

}  // namespace fusile
