//! What the name of a class shows about it. Names are in Java's own form, as in `java.util.Map$Entry`.
#![cfg_attr(target_os = "macos", allow(dead_code, reason = "only perf maps name Java's classes there"))]

/// Only the JDK has classes in these packages.
const JDK_PACKAGES: [&str; 3] = ["java.", "jdk.", "sun."];
/// The JDK shares these packages with libraries, such as `javax.servlet` and `com.sun.mail`.
const SHARED_PACKAGES: [&str; 6] =
    ["javax.", "com.sun.", "org.w3c.dom.", "org.xml.sax.", "org.ietf.jgss.", "org.jcp.xml."];
/// These mark the proxies that the JDK, Spring, Guice, Hibernate, Mockito and Byte Buddy generate.
const PROXY_MARKERS: [&str; 5] = ["$Proxy", "$$", "$HibernateProxy", "$MockitoMock$", "$ByteBuddy$"];

pub fn is_jdk(class: &str) -> bool {
    JDK_PACKAGES.iter().any(|package| class.starts_with(package))
}

/// Whether the class is the JDK's unless a jar holds it.
pub fn may_be_jdk(class: &str) -> bool {
    SHARED_PACKAGES.iter().any(|package| class.starts_with(package))
}

/// Whether the class was generated to call a lambda, a method handle or the like. Java's own stack traces leave these
/// out, and their names differ in each run. From Java 15 on, most such names end in an address.
pub fn is_hidden(class: &str) -> bool {
    let is_lambda_form = |name: &str| name.starts_with("LambdaForm$") || name.ends_with("$Holder");
    class.contains("+0x")
        || class.contains("$$Lambda")
        || class.strip_prefix("java.lang.invoke.").is_some_and(is_lambda_form)
}

/// Whether a class without line numbers only passes calls on, and has no source to look at.
pub fn is_proxy(class: &str) -> bool {
    PROXY_MARKERS.iter().any(|marker| class.contains(marker))
}

/// Returns the part of a dotted name before its last dot: the class of a method, or the package of a class.
pub fn parent(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(parent, _)| parent)
}

/// Returns the start of a class's package that names whoever wrote it, such as `com.example` or `org.apache.kafka`.
pub fn owner(class: &str) -> &str {
    /// Many unrelated projects have their packages below each of these.
    const HOSTS: [&str; 7] = [
        "org.apache.",
        "org.eclipse.",
        "org.codehaus.",
        "com.google.",
        "com.github.",
        "io.github.",
        "net.sourceforge.",
    ];
    const LONGER_DOMAINS: [&str; 6] = ["com", "org", "net", "edu", "gov", "dev"];
    /// Many countries give out domains below these, as in `acme.co.uk`.
    const SECOND_LEVELS: [&str; 7] = ["com", "co", "org", "net", "gov", "edu", "ac"];
    let package = parent(class);
    let mut labels = package.split('.');
    let first = labels.next().unwrap_or_default();
    let is_country = first.len() == 2;
    let has_second_level = is_country && labels.next().is_some_and(|second| SECOND_LEVELS.contains(&second));
    let parts = if has_second_level || HOSTS.iter().any(|host| class.starts_with(host)) {
        3
    } else if is_country || LONGER_DOMAINS.contains(&first) {
        2
    } else {
        1
    };
    package.match_indices('.').nth(parts - 1).map_or(package, |(end, _)| &package[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_classes_are_hidden_and_the_applications_own_holders_are_not() {
        let classes =
            ["a.Main$$Lambda$1", "a.Stub+0x000091050000", "java.lang.invoke.Invokers$Holder", "a.Main$Holder"];
        assert_eq!(classes.map(is_hidden), [true, true, true, false]);
    }

    #[test]
    fn the_owner_is_the_domain_or_the_hosted_project() {
        let classes = ["com.acme.web.Main", "org.apache.kafka.tools.Tool", "kafka.server.Broker", "de.Main", "Main"];
        assert_eq!(classes.map(owner), ["com.acme", "org.apache.kafka", "kafka", "de", ""]);
        assert_eq!(["br.com.acme.web.Main", "uk.co.shop.Main"].map(owner), ["br.com.acme", "uk.co.shop"]);
    }
}
