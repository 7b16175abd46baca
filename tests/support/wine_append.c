/* Gives Wine the atomic append that Windows has. `nox -s windows` preloads this.
 *
 * Windows writes to the end of a file in one step when the handle has only FILE_APPEND_DATA.
 * Wine takes three: fstat for the size, pwrite at that offset, and lseek to the end of what it
 * wrote. Two writers can get the same size, and then one overwrites the other.
 *
 * This turns that sequence, and no other, into one append by Linux. A Windows program that seeks
 * and then writes reaches write(), not pwrite(), so it loses records here as it does on Windows.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static __thread int measured_fd = -1;
static __thread off_t measured_size;
static __thread int appended_fd = -1;
static __thread off_t supposed_end;

int fstat(int fd, struct stat *status) {
    int result = fstatat(fd, "", status, AT_EMPTY_PATH);
    if (result == 0) {
        measured_fd = fd;
        measured_size = status->st_size;
    }
    return result;
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    int is_append = fd == measured_fd && offset == measured_size;
    measured_fd = -1;
    if (!is_append)
        return syscall(SYS_pwrite64, fd, data, size, offset);

    struct iovec part = {(void *)data, size};
    ssize_t written = pwritev2(fd, &part, 1, -1, RWF_APPEND); /* -1: move the position too */
    if (written >= 0) {
        appended_fd = fd;
        supposed_end = offset + written;
    }
    return written;
}

off_t lseek(int fd, off_t offset, int whence) {
    int follows_append = fd == appended_fd && offset == supposed_end && whence == SEEK_SET;
    appended_fd = -1;
    if (follows_append)
        return syscall(SYS_lseek, fd, (off_t)0, SEEK_CUR); /* it is at the true end already */
    return syscall(SYS_lseek, fd, offset, whence);
}
