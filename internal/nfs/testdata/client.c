// Runs one operation for each line of input, and prints one line for it: the result, or -errno.
// Given a URL it works through libnfs. Given "local" it makes the same system calls in its working directory.
// A line is: OPERATION PATH TEXT NUMBER.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include <nfsc/libnfs.h>

static struct nfs_context *nfs;

// EITHER makes one of two calls. libnfs already returns -errno.
#define EITHER(remote, local) (nfs ? (remote) : ((local) < 0 ? -errno : 0))

static uint32_t hash(const char *data, size_t length) {
	uint32_t sum = 1;
	for (size_t i = 0; i < length; i++) sum = sum * 31 + (unsigned char)data[i];
	return sum;
}

static int create(const char *path, int mode) {
	struct nfsfh *file;
	int fd = -1;
	int failure = EITHER(nfs_create(nfs, path, O_EXCL | O_WRONLY, mode, &file), fd = open(path, O_CREAT | O_EXCL | O_WRONLY, mode));
	return failure ? failure : EITHER(nfs_close(nfs, file), close(fd));
}

static int64_t write_at(const char *path, char *text, int offset) {
	struct nfsfh *file;
	int fd = -1;
	int failure = EITHER(nfs_open(nfs, path, O_WRONLY, &file), fd = open(path, O_WRONLY));
	if (failure) return failure;
	int written = nfs ? nfs_pwrite(nfs, file, offset, strlen(text), text) : pwrite(fd, text, strlen(text), offset);
	failure = EITHER(nfs_close(nfs, file), close(fd));
	return failure ? failure : written;
}

static int64_t read_at(const char *path, int offset) {
	static char data[1 << 16];
	struct nfsfh *file;
	int fd = -1;
	int failure = EITHER(nfs_open(nfs, path, O_RDONLY, &file), fd = open(path, O_RDONLY));
	if (failure) return failure;
	int length = nfs ? nfs_pread(nfs, file, offset, sizeof data, data) : pread(fd, data, sizeof data, offset);
	failure = EITHER(nfs_close(nfs, file), close(fd));
	return failure || length < 0 ? -EIO : (int64_t)hash(data, length);
}

// list adds up the hashes of the names, since their order is not defined.
static int64_t list(const char *path) {
	int64_t sum = 0;
	if (nfs) {
		struct nfsdir *dir;
		int failure = nfs_opendir(nfs, path, &dir);
		if (failure) return failure;
		for (struct nfsdirent *entry; (entry = nfs_readdir(nfs, dir));) sum += hash(entry->name, strlen(entry->name));
		nfs_closedir(nfs, dir);
		return sum;
	}
	DIR *dir = opendir(path);
	if (!dir) return -errno;
	for (struct dirent *entry; (entry = readdir(dir));) sum += hash(entry->d_name, strlen(entry->d_name));
	closedir(dir);
	return sum;
}

// describe hashes a file's mode, links and size, and its time if that was set by "touch".
static int64_t describe(const char *path) {
	struct nfs_stat_64 remote;
	struct stat local;
	int failure = EITHER(nfs_lstat64(nfs, path, &remote), lstat(path, &local));
	if (failure) return failure;
	uint64_t fields[] = {
		nfs ? remote.nfs_mode : local.st_mode,
		nfs ? remote.nfs_nlink : local.st_nlink,
		nfs ? remote.nfs_size : (uint64_t)local.st_size,
		nfs ? remote.nfs_mtime : (uint64_t)local.st_mtime,
	};
	if (S_ISDIR(fields[0])) fields[2] = 0;
	if (fields[3] > 1000000) fields[3] = 0;
	return hash((char *)fields, sizeof fields);
}

static int64_t target(const char *path) {
	char text[4096] = {0};
	int failure = EITHER(nfs_readlink(nfs, path, text, sizeof text), readlink(path, text, sizeof text - 1));
	return failure ? failure : (int64_t)hash(text, strlen(text));
}

static int64_t run(const char *operation, const char *path, char *text, int number) {
	struct timeval times[2] = {{number, 0}, {number, 0}};
#define IS(name) (strcmp(operation, name) == 0)
	if (IS("create")) return create(path, number);
	if (IS("write")) return write_at(path, text, number);
	if (IS("read")) return read_at(path, number);
	if (IS("list")) return list(path);
	if (IS("stat")) return describe(path);
	if (IS("readlink")) return target(path);
	if (IS("mkdir")) return EITHER(nfs_mkdir2(nfs, path, number), mkdir(path, number));
	if (IS("rmdir")) return EITHER(nfs_rmdir(nfs, path), rmdir(path));
	if (IS("remove")) return EITHER(nfs_unlink(nfs, path), unlink(path));
	if (IS("rename")) return EITHER(nfs_rename(nfs, path, text), rename(path, text));
	if (IS("link")) return EITHER(nfs_link(nfs, path, text), link(path, text));
	if (IS("symlink")) return EITHER(nfs_symlink(nfs, text, path), symlink(text, path));
	if (IS("chmod")) return EITHER(nfs_chmod(nfs, path, number), chmod(path, number));
	if (IS("truncate")) return EITHER(nfs_truncate(nfs, path, number), truncate(path, number));
	if (IS("touch")) return EITHER(nfs_lutimes(nfs, path, times), lutimes(path, times));
	fprintf(stderr, "unknown operation %s\n", operation);
	exit(2);
}

int main(int count, char **arguments) {
	if (count != 2) return 2;
	umask(0);
	if (strcmp(arguments[1], "local") != 0) {
		nfs = nfs_init_context();
		struct nfs_url *url = nfs_parse_url_dir(nfs, arguments[1]);
		if (!url || nfs_mount(nfs, url->server, url->path)) {
			fprintf(stderr, "%s\n", nfs_get_error(nfs));
			return 1;
		}
		nfs_set_dircache(nfs, 0);
		nfs_umask(nfs, 0);
	}
	char operation[16], path[1024], text[1024];
	for (int number; scanf("%15s %1023s %1023s %d", operation, path, text, &number) == 4;) {
		printf("%" PRId64 "\n", run(operation, path, text, number));
		fflush(stdout);
	}
	return 0;
}
