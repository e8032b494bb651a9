//! The user who called sudo.

use std::env;
use std::ffi::CString;
use std::path::PathBuf;

use nix::unistd::{Gid, Uid, User, geteuid};

pub struct Caller {
    pub uid: Uid,
    pub gid: Gid,
    /// None if the user database does not know the id.
    pub account: Option<User>,
}

impl Caller {
    pub fn behind_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse().ok();
        let (uid, gid) = (Uid::from_raw(id("SUDO_UID")?), Gid::from_raw(id("SUDO_GID")?));
        (geteuid().is_root() && !uid.is_root()).then(|| Self { uid, gid, account: User::from_uid(uid).ok().flatten() })
    }

    pub fn home(&self) -> Option<PathBuf> {
        Some(self.account.as_ref()?.dir.clone())
    }

    pub fn groups(&self) -> Vec<libc::gid_t> {
        // On macOS a process carries sixteen, and the directory service answers for the rest.
        const MOST: usize = if cfg!(target_os = "macos") { 16 } else { 65_536 };
        let (own, name) = (self.gid.as_raw(), self.account.as_ref().and_then(|it| CString::new(&*it.name).ok()));
        let Some(name) = name else { return vec![own] };
        let (mut groups, mut count) = (vec![own; MOST], MOST as libc::c_int);
        // SAFETY: the call writes at most `count` ids. nix leaves it out on macOS, where the ids are signed.
        unsafe { libc::getgrouplist(name.as_ptr(), own as _, groups.as_mut_ptr().cast(), &raw mut count) };
        groups.truncate(count.max(1) as usize);
        groups
    }
}
