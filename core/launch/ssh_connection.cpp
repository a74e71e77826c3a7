#include "core/launch/ssh_connection.h"

#include "core/base/error.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace stepscope {

SshConnection::SshConnection(const std::string& host) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw Error("Cannot start ssh: " + lastSystemError());
    }
    socket_ = FileDescriptor(ends[0]);
    const FileDescriptor theirs(ends[1]);
    // It shares our terminal, to ask for passwords. Ctrl-C there is for the script, and must not end it.
    std::array<std::string, 5> words{
        "sh", "-c",
        R"(trap "" INT; exec ssh -T -C -o RemoteCommand=none -o ServerAliveInterval=15 -- "$1" sh)",
        "stepscope", host};
    std::array<char*, 6> pointers{};
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.number(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, theirs.number(), STDOUT_FILENO);
    const int error = posix_spawn(&process_, "/bin/sh", &actions, nullptr, pointers.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        throw Error(std::string("Cannot start ssh: ") + std::strerror(error));
    }
}

SshConnection::~SshConnection() {
    // The other side gets a moment to act on our last words.
    shutdown(socket_.number(), SHUT_WR);
    pollfd hangUp{socket_.number(), POLLRDHUP, 0};
    poll(&hangUp, 1, 2000);
    kill(process_, SIGTERM);
    waitpid(process_, nullptr, 0);
}

void SshConnection::send(std::string_view bytes) const {
    while (!bytes.empty()) {
        const ssize_t sent = ::send(socket_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) {
            return;
        }
        bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
    }
}

std::optional<std::string> SshConnection::receive(Nanos timeout, int wakeDescriptor) const {
    std::array<pollfd, 2> watched{{{socket_.number(), POLLIN, 0}, {wakeDescriptor, POLLIN, 0}}};
    if (poll(watched.data(), watched.size(), static_cast<int>(timeout / millisecond)) <= 0 ||
        watched[0].revents == 0) {
        return "";
    }
    std::string bytes(std::size_t{1} << 16U, '\0');
    const ssize_t size = read(socket_.number(), bytes.data(), bytes.size());
    if (size <= 0) {
        return std::nullopt;
    }
    bytes.resize(static_cast<std::size_t>(size));
    return bytes;
}

} // namespace stepscope
