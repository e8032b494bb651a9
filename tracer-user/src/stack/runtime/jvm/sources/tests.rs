//! Tests whose code a class is taken for, in each of the ways in which applications are packaged.

use super::harness::{jar_of, origins};

const MANIFEST: &str = "META-INF/MANIFEST.MF";

fn jar_with(classes: &[&str], others: &[(&str, &str)]) -> Vec<u8> {
    let paths: Vec<String> = classes.iter().map(|class| format!("{}.class", class.replace('.', "/"))).collect();
    let files = paths.iter().map(|path| (&**path, "")).chain(others.iter().copied());
    jar_of(&files.map(|(path, text)| (path, text.as_bytes())).collect::<Vec<_>>())
}

#[test]
fn without_a_jar_the_owner_of_the_main_class_decides() {
    let classes = ["com.acme.db.Pool", "org.vendor.io.Store", "Helper", "javax.net.SocketFactory"];
    assert_eq!(origins(&[], "java com.acme.web.Main", classes), ["application", "org.vendor ?", "application", "JDK"]);
}

#[test]
fn a_jar_is_a_dependency_unless_it_has_the_package_of_the_main_class() {
    let module = jar_with(&["com.acme.db.Pool"], &[]);
    let servlet = jar_with(&["javax.servlet.Filter"], &[(MANIFEST, "Bundle-Version: 4.0.1\n")]);
    let store = jar_with(&["META-INF.versions.11.org.vendor.Store"], &[]);
    let files =
        [("lib/db-2.jar", &module[..]), ("lib/servlet-api.jar", &servlet), ("lib/store-io-1.2-jre.jar", &store)];
    let classes = ["com.acme.db.Pool", "javax.servlet.Filter", "org.vendor.Store"];
    assert_eq!(
        origins(&files, "java -cp lib/* com.acme.Main", classes),
        ["application", "servlet-api 4.0.1", "store-io 1.2-jre"]
    );
}

#[test]
fn a_merged_jar_names_only_the_artifacts_that_match_a_package() {
    let classes =
        ["com.acme.web.Main", "com.acme.db.Pool", "org.apache.commons.io.FileUtils", "com.zaxxer.hikari.Pool"];
    let others = [
        (MANIFEST, "Main-Class: com.acme.web.Main\n"),
        ("META-INF/maven/commons-io/commons-io/pom.properties", "artifactId=commons-io\nversion=2.11.0\n"),
        ("META-INF/maven/com.zaxxer/HikariCP/pom.properties", "artifactId=HikariCP\nversion=5.0\n"),
    ];
    let found = origins(&[("shop.jar", &jar_with(&classes, &others))], "java -jar shop.jar", classes);
    assert_eq!(found, ["application", "application", "commons-io 2.11.0", "com.zaxxer ?"]);
}

#[test]
fn spring_boot_keeps_the_application_apart_from_its_libraries_and_its_loader() {
    let library = jar_with(&["org.vendor.Store"], &[]);
    let jar = jar_of(&[
        (MANIFEST, b"Main-Class: org.springframework.boot.loader.JarLauncher\nStart-Class: shop.Main\n"),
        ("org/springframework/boot/loader/JarLauncher.class", b""),
        ("BOOT-INF/classes/other/Helper.class", b""),
        ("BOOT-INF/lib/store-1.2.jar", &library),
    ]);
    let classes = ["other.Helper", "org.vendor.Store", "org.springframework.boot.loader.JarLauncher"];
    let found = origins(&[("shop-3.0.jar", &jar)], "java -jar shop-3.0.jar", classes);
    assert_eq!(found, ["application", "store 1.2", "org.springframework ?"]);
}

#[test]
fn under_tomcat_a_library_that_two_applications_have_in_two_versions_gets_none() {
    let main = "org.apache.catalina.startup.Bootstrap";
    let [bootstrap, store, queue] = [main, "org.vendor.Store", "org.vendor.Queue"].map(|class| jar_with(&[class], &[]));
    let files = [
        ("bootstrap.jar", &bootstrap[..]),
        ("base/webapps/a/WEB-INF/lib/store-1.jar", &store),
        ("base/webapps/b/WEB-INF/lib/store-2.jar", &store),
        ("base/webapps/b/WEB-INF/lib/queue-3.jar", &queue),
    ];
    let command = format!("java -cp bootstrap.jar -Dcatalina.base=/base {main}");
    let found = origins(&files, &command, [main, "org.vendor.Store", "org.vendor.Queue", "shop.Servlet"]);
    assert_eq!(found, ["bootstrap ?", "store ?", "queue 3", "application"]);
}

#[test]
fn a_main_class_without_a_package_makes_no_loose_class_a_dependency() {
    assert_eq!(origins(&[], "java Main", ["util.Helper", "javax.net.SocketFactory"]), ["application", "JDK"]);
}

#[test]
fn a_jar_is_not_named_after_a_merged_artifact_whose_name_begins_its_own() {
    let others = [
        ("META-INF/maven/v/store/pom.properties", "artifactId=store\nversion=1.0\n"),
        ("META-INF/maven/v/store-client/pom.properties", "artifactId=store-client\nversion=2.0\n"),
    ];
    for artifacts in [&others[..], &others[..1]] {
        let files = [("store-client-2.0.jar", &jar_with(&["org.vendor.Client"], artifacts)[..])];
        let found = origins(&files, "java -cp store-client-2.0.jar shop.Main", ["org.vendor.Client"]);
        assert_eq!(found, ["store-client 2.0"]);
    }
}
