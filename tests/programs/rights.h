// Sends descriptors over a Unix socket.
#pragma once
#include "rounds.h"
#include <sys/socket.h>

struct letter {
  struct msghdr header;
  struct iovec body;
  char byte;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(8 * sizeof(int))];
};

static inline struct msghdr *blank(struct letter *letter) {
  memset(letter, 0, sizeof *letter);
  letter->body = (struct iovec){&letter->byte, 1};
  letter->header.msg_iov = &letter->body;
  letter->header.msg_iovlen = 1;
  letter->header.msg_control = letter->control;
  letter->header.msg_controllen = sizeof letter->control;
  return &letter->header;
}

static inline void send_copies(int channel, int fd, int copies) {
  struct letter letter;
  struct cmsghdr *rights = CMSG_FIRSTHDR(blank(&letter));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  letter.header.msg_controllen = rights->cmsg_len = CMSG_LEN(copies * sizeof fd);
  for (int i = 0; i < copies; i++) memcpy(CMSG_DATA(rights) + i * sizeof fd, &fd, sizeof fd);
  MUST(sendmsg(channel, &letter.header, 0));
}
