//! The phrases that the text report, the HTML page and the live view share. The caller has to escape them.

use std::cmp::Reverse;

use super::attribution::Attribution;
use super::numbers::{counted, number, size};
use super::style::{Style, shortened};
use crate::event::{Frame, Kind, Package, Pid, Resource};
use crate::report::{
    Caller, Condition, Environment, Family, Growth, Holdings, Referent, ReferentKind, Report, Site, Timeline, Verdict,
    total,
};

/// A command has to leave room on its line for a pid and some counts.
const MAX_COMMAND_CHARACTERS: usize = 48;

/// Shortens a command line, first by dropping the directories of its program and of its other absolute paths.
pub fn command(line: &str) -> String {
    let words = line.split(' ').enumerate().map(|(index, word)| match word.rsplit_once('/') {
        Some((_, name)) if (index == 0 || word.starts_with('/')) && !name.is_empty() => name,
        _ => word,
    });
    shortened(&words.collect::<Vec<_>>().join(" "), MAX_COMMAND_CHARACTERS)
}

/// Gives `node server.js (pid 42)`.
pub fn process_name(command_line: &str, pid: Pid) -> String {
    format!("{} (pid {pid})", command(command_line)).trim_start().to_owned()
}

pub fn verdict_word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Leak => "LEAK",
        Verdict::Growing => "GROWING",
        Verdict::Held => "HELD",
        Verdict::Steady => "STEADY",
        Verdict::Closed => "CLOSED",
    }
}

/// What a program does to a resource, as past participles.
pub struct Verbs {
    pub acquired: &'static str,
    pub released: &'static str,
}

pub fn verbs(resource: Resource) -> Verbs {
    match resource {
        Resource::Descriptor => Verbs { acquired: "opened", released: "closed" },
        Resource::Watch => Verbs { acquired: "added", released: "removed" },
        Resource::Process => Verbs { acquired: "started", released: "ended" },
    }
}

/// The word in capitals that a site's entry starts with.
pub fn label(site: &Site) -> &'static str {
    if site.is_forgotten() { "FORGOTTEN" } else { verdict_word(site.verdict) }
}

pub fn noun(resource: Resource) -> &'static str {
    match resource {
        Resource::Descriptor => "descriptor",
        Resource::Watch => "watch",
        Resource::Process => "process",
    }
}

/// Gives `5 files, 2 pipes`.
pub fn kinds(holdings: &Holdings) -> String {
    let noun = |kind: Kind| match kind {
        Kind::Epoll | Kind::Inotify | Kind::IoUring | Kind::Other | Kind::Unknown => {
            format!("{} descriptor", kind.name())
        }
        Kind::Watch => "inotify watch".to_owned(),
        _ => kind.name().to_owned(),
    };
    let mut kinds: Vec<_> = holdings.kinds.iter().collect();
    kinds.sort_by_key(|&(kind, count)| (Reverse(count), kind.name()));
    kinds.into_iter().map(|(&kind, &count)| counted(count, &noun(kind))).collect::<Vec<_>>().join(", ")
}

pub fn referent(style: &Style, referent: &Referent) -> String {
    match referent.kind {
        ReferentKind::Directory => format!("{}/", style.path(&referent.name).trim_end_matches('/')),
        ReferentKind::Path => style.path(&referent.name),
        ReferentKind::Peer => referent.name.to_string(),
        ReferentKind::Command => command(&referent.name),
    }
}

/// Stands in for the application's line where a stack has none.
pub const UNKNOWN_CALLER: &str = "an unknown caller";

/// Names a site by the line that leads it or, if it has none, by what it has open.
pub fn place(style: &Style, site: &Site) -> String {
    match (Attribution::of_site(site), site.holdings.referents.first()) {
        (Some(code), _) => format!("{}{}", lead(style, code), more_lines(site)),
        (None, Some(first)) => format!("{} (no stack)", referent(style, first)),
        (None, None) if site.is_merged() => "sites that were merged".to_owned(),
        (None, None) => "no stack".to_owned(),
    }
}

/// Names a caller that has no frames.
pub fn caller_without_frames(caller: &Caller) -> &'static str {
    if caller.merged { "stacks that were merged" } else { "the runtime" }
}

/// Names the leading line alone. A listener is only near the call, and says so.
pub fn lead(style: &Style, code: Attribution<'_>) -> String {
    format!("{}{}", if code.is_listener { "near " } else { "" }, style.frame(code.lead.frame))
}

/// Gives ` and 2 more` if other lines are responsible besides the one that leads the site, or a caveat if that line
/// may be innocent. Otherwise it gives nothing.
pub fn more_lines(site: &Site) -> String {
    match site.responsible_callers().skip(1).count() {
        0 if site.connections.used_by_others > 0 => " or a later user".to_owned(),
        0 => String::new(),
        count => format!(" and {} more", number(count)),
    }
}

/// Gives `at load  app.js:3, through yauzl 3.4.0`, with `more_lines` after the frame.
pub fn origin(style: &Style, code: Attribution<'_>, more_lines: &str) -> String {
    let preposition = if code.is_listener { "" } else { "at " };
    let through = dependency(code).map(|name| format!(", through {name}")).unwrap_or_default();
    format!("{preposition}{}{more_lines}{through}", lead(style, code))
}

/// Names the dependency that the leading line calls.
pub fn dependency(code: Attribution<'_>) -> Option<String> {
    code.called.map(package_name).or(owner(code.dependency?.frame))
}

/// Names the dependency or the runtime that a frame belongs to. The application's own frames have no owner.
pub fn owner(frame: &Frame) -> Option<String> {
    frame.package.as_ref().map(package_name).or_else(|| frame.runtime.then(|| "the runtime".to_owned()))
}

pub fn package_name(Package { name, version }: &Package) -> String {
    version.as_ref().map_or_else(|| name.to_string(), |version| format!("{name} {version}"))
}

/// Gives `672 files, +112 per burst`.
pub fn title(site: &Site) -> String {
    match site.growth.and_then(rate) {
        _ if site.older_alike > 0 => {
            let pronoun = if site.counts.open == 1 { "it" } else { "them" };
            format!("{}, and {} older ones like {pronoun}", amount(site), number(site.older_alike))
        }
        Some(rate) => format!("{}, {rate}", amount(site)),
        None => amount(site),
    }
}

/// Says how much of what a site has, such as `672 files` or `6 orphaned processes, 5.0 MB`.
pub fn amount(site: &Site) -> String {
    if site.is_forgotten() {
        return counted(site.closed_by_collector, "descriptor");
    }
    if site.counts.open == 0 {
        if let Some(child) = &site.held_at_exit {
            return format!("{}, only by an exit", counted(child.open, noun(site.resource)));
        }
        let Verbs { acquired, released } = verbs(site.resource);
        return match site.counts.opened {
            Some(opened) => format!("{} {acquired}, all {released}", number(opened)),
            None => format!("all {released}"),
        };
    }
    let Some(first) = site.families.first() else { return kinds(&site.holdings) };
    let is_alike = site.families.iter().all(|family| family.condition == first.condition);
    let resident_bytes = total(site.families.iter().map(|family| family.resident_bytes));
    processes(site.counts.open, is_alike.then_some(first.condition), resident_bytes)
}

pub fn family_title(family: &Family) -> String {
    processes(family.count, Some(family.condition), family.resident_bytes)
}

fn processes(count: u64, condition: Option<Condition>, resident_bytes: u64) -> String {
    let noun = match condition {
        Some(Condition::Orphan) => "orphaned process",
        Some(Condition::Zombie) => "zombie",
        Some(Condition::Running) => "running process",
        None => "process",
    };
    let memory = if resident_bytes > 0 { format!(", {}", size(resident_bytes)) } else { String::new() };
    format!("{}{memory}", counted(count, noun))
}

fn rate(growth: Growth) -> Option<String> {
    match (growth.per_burst.filter(|_| growth.bursts > 1), growth.per_second) {
        (Some(each), _) => Some(format!("+{} per burst", number(each))),
        (None, Some(rate)) => Some(format!("+{} per second", number(rate.round() as u64))),
        (None, None) => None,
    }
}

/// Draws one block character for each count, scaled to the largest.
pub fn sparkline(counts: &[u64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const HIGHEST: u128 = BARS.len() as u128 - 1;
    let peak = u128::from(counts.iter().copied().max().unwrap_or(0).max(1));
    counts.iter().map(|&count| BARS[(u128::from(count) * HIGHEST).div_ceil(peak) as usize]).collect()
}

/// Gives `679 descriptors, 3% of the limit of 20,000`.
pub fn usage(report: &Report, timeline: &Timeline) -> String {
    let count = timeline.counts.last().copied().unwrap_or(0);
    let noun = if timeline.resource == Resource::Process { "child process" } else { noun(timeline.resource) };
    let is_only_target = report.targets().all(|target| Some(target.pid) == timeline.pid);
    let whose = timeline.pid.filter(|_| !is_only_target).map(|pid| format!(" in pid {pid}")).unwrap_or_default();
    let share =
        |limit: u64| format!(", {}% of the limit of {}", count.saturating_mul(100) / limit.max(1), number(limit));
    format!("{}{whose}{}", counted(count, noun), timeline.limit.map(share).unwrap_or_default())
}

/// Gives `on web-1 at 2030-01-31T09:00:00Z by fdtrace 0.1.0`, or as much of it as is known.
pub fn environment(environment: &Environment) -> String {
    let host = environment.host.iter().map(|host| format!("on {host}"));
    let date = environment.date.iter().map(|date| format!("at {date}"));
    let version = environment.fdtrace_version.iter().map(|version| format!("by fdtrace {version}"));
    host.chain(date).chain(version).collect::<Vec<_>>().join(" ")
}

/// Says where, when and how a trace was taken, and of which runtimes.
pub fn how_traced(report: &Report) -> String {
    let runtimes: Vec<&str> = report.environment.runtimes.iter().map(|runtime| &**runtime).collect();
    let runtimes = if runtimes.is_empty() { String::new() } else { format!(" {}", runtimes.join(", ")) };
    let circumstances = format!("Traced{runtimes} {}", environment(&report.environment));
    let backend = match &*report.backend {
        "ebpf" => "eBPF",
        "dtrace" => "DTrace",
        "poll" => "polling",
        other => other,
    };
    format!("{}, with {backend}.", circumstances.trim_end())
}
