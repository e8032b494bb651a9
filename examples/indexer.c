// A small program with a leak, for `cargo xtask run`. Usage: indexer DIRECTORY
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int open_input(const char *path) {
  return open(path, O_RDONLY);
}

static void load_settings(void) {
  close(open_input("/etc/passwd"));
}

// Never closes the files that it has measured.
static long index_tree(const char *directory) {
  long bytes = 0;
  DIR *listing = opendir(directory);
  for (struct dirent *entry; listing && (entry = readdir(listing));) {
    char path[4096];
    if (entry->d_name[0] == '.') continue;
    snprintf(path, sizeof path, "%s/%s", directory, entry->d_name);
    if (entry->d_type == DT_DIR) bytes += index_tree(path);
    else bytes += lseek(open_input(path), 0, SEEK_END);
  }
  if (listing) closedir(listing);
  return bytes;
}

int main(int count, char **arguments) {
  long bytes = 0;
  for (int message = 0; message < 6; message++) {
    load_settings();
    bytes += index_tree(count > 1 ? arguments[1] : ".");
    usleep(300000);
  }
  return bytes == 0;
}
