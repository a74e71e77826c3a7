#pragma once

#include <stdexcept>

namespace stepscope {

/// A failure whose message is written for the user: it names the file or option and the cause.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// The request itself is wrong. The command line exits with status 2.
class UsageError : public Error {
public:
    using Error::Error;
};

/// Another process got to a new run's file first.
class PlaceTaken : public Error {
public:
    using Error::Error;
};

} // namespace stepscope
