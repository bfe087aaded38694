//! Private Cassandra nodes on loopback addresses.

use crate::database::folders;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::database::guard::{Guard, Launch};
use crate::sandbox::install::{self, Packages};
use crate::{machine, process, text};

pub const PACKAGES: Packages = [
    "openjdk-17-jre-headless maven",
    "java-17-openjdk-headless maven",
    "jre17-openjdk-headless maven",
    "openjdk@17 maven",
];
const VERSION: &str = "5.0.9";

/// The parts of the JDK that Cassandra reaches into.
const OPENED: [&str; 23] = [
    "java.base/java.io",
    "java.base/java.lang",
    "java.base/java.lang.module",
    "java.base/java.lang.ref",
    "java.base/java.lang.reflect",
    "java.base/java.net",
    "java.base/java.nio",
    "java.base/java.util",
    "java.base/java.util.concurrent",
    "java.base/java.util.concurrent.atomic",
    "java.base/jdk.internal.loader",
    "java.base/jdk.internal.math",
    "java.base/jdk.internal.misc",
    "java.base/jdk.internal.module",
    "java.base/jdk.internal.ref",
    "java.base/jdk.internal.reflect",
    "java.base/sun.nio.ch",
    "java.management.rmi/com.sun.jmx.remote.internal.rmi",
    "java.rmi/sun.rmi.registry",
    "java.rmi/sun.rmi.server",
    "java.sql/java.sql",
    "jdk.management/com.sun.management.internal",
    "jdk.unsupported/sun.misc",
];

/// No JMX port is named, so none opens.
const FLAGS: [&str; 15] = [
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djdk.attach.allowAttachSelf=true",
    "-Djava.net.preferIPv4Stack=true",
    "-Duser.timezone=UTC",
    "-Dlogback.configurationFile=logback.xml",
    "-Dcassandra-foreground=yes",
    "-Dcassandra.unsafesystem=true",
    "-Dcassandra.ring_delay_ms=2000",
    "-Dcassandra.skip_wait_for_gossip_to_settle=0",
    "-Dcassandra.superuser_setup_delay_ms=0",
    "-Dcassandra.auth_bcrypt_gensalt_log2_rounds=4",
];

const LOGGING: &str = r#"<configuration>
<appender name="out" class="ch.qos.logback.core.ConsoleAppender"><encoder><pattern>%level %msg%n%ex{1}</pattern></encoder></appender>
<root level="ERROR"><appender-ref ref="out"/></root>
</configuration>"#;

pub struct Installation {
    java: PathBuf,
    pub jars: Vec<PathBuf>,
    /// Measures the sizes of objects for Cassandra.
    agent: PathBuf,
    pub version: String,
}

fn java() -> Result<PathBuf> {
    let systems = std::fs::read_dir("/usr/lib/jvm")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let homes = [install::folder("java")?]
        .into_iter()
        .chain(machine::env_path("JAVA_HOME"))
        .chain(systems);
    let is_17 = |java: &PathBuf| {
        process::is_program(java)
            && process::output(Command::new(java).arg("-version"))
                .is_ok_and(|said| said.contains("version \"17"))
    };

    homes
        .map(|home| home.join("bin/java"))
        .chain(process::all_on_path("java"))
        .find(is_17)
        .context("Java 17 is not installed")
}

/// Gets Java and Maven from conda-forge where they are missing, and Cassandra from Maven Central.
pub fn install() -> Result<()> {
    let own = install::folder("java")?;
    if java().is_err() || (process::on_path("mvn").is_none() && !own.join("bin/mvn").exists()) {
        install::fill(&own, || install::conda(&own, &["openjdk=17", "maven"]))?;
    }
    if Installation::find().is_ok() {
        return Ok(());
    }

    let folder = install::folder("cassandra")?;
    let java = java()?.canonicalize()?;
    install::fill(&folder, || {
        text::tell(format_args!(
            "installing Cassandra {VERSION} from Maven Central into {}",
            folder.display()
        ));
        std::fs::create_dir_all(&folder)?;

        let dependency = format!(
            "<groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId><version>{VERSION}</version>"
        );
        let own_name = "<modelVersion>4.0.0</modelVersion><groupId>dyno</groupId><artifactId>server</artifactId><version>1</version>";
        let project = format!(
            "<project>{own_name}<dependencies><dependency>{dependency}</dependency></dependencies></project>"
        );
        std::fs::write(folder.join("pom.xml"), project)?;

        let mut maven = Command::new(process::on_path("mvn").unwrap_or(own.join("bin/mvn")));
        maven.args([
            "-q",
            "-B",
            "dependency:copy-dependencies",
            "-DoutputDirectory=draft",
            "-DincludeScope=runtime",
        ]);

        process::output(
            maven
                .current_dir(&folder)
                .env("JAVA_HOME", java.ancestors().nth(2).unwrap_or(&java)),
        )?;
        Ok(std::fs::rename(folder.join("draft"), folder.join("lib"))?)
    })
}

fn free_port() -> Result<(u16, TcpListener)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    Ok((listener.local_addr()?.port(), listener))
}

/// JSON is YAML too.
fn settings(node: u8, nodes: u8, gossip: u16, native: u16) -> serde_json::Value {
    let address = format!("127.0.0.{}", node + 1);
    let seeds = text::join(
        (1..=nodes).map(|seed| format!("127.0.0.{seed}:{gossip}")),
        ",",
    );
    let token = i64::MIN.wrapping_add((u64::MAX / u64::from(nodes) * u64::from(node) + 1) as i64);

    let mut settings = json!({
        "cluster_name": "dyno", "num_tokens": 1, "initial_token": token.to_string(), "auto_bootstrap": false,
        "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner", "endpoint_snitch": "SimpleSnitch",
        "seed_provider": [{"class_name": "org.apache.cassandra.locator.SimpleSeedProvider", "parameters": [{"seeds": seeds}]}],
        "listen_address": address, "rpc_address": address, "storage_port": gossip, "native_transport_port": native,
        "start_native_transport": true, "commitlog_sync": "periodic", "commitlog_sync_period": "60s",
        "authenticator": "PasswordAuthenticator", "authorizer": "CassandraAuthorizer",
        "auth_read_consistency_level": "ONE", "auth_write_consistency_level": "ALL",
        "materialized_views_enabled": true, "auto_snapshot": false, "storage_compatibility_mode": "NONE",
        "phi_convict_threshold": 16, "batch_size_warn_threshold": "512KiB", "batch_size_fail_threshold": "1024KiB",
    });

    for kind in [
        "read_request",
        "range_request",
        "write_request",
        "counter_write_request",
        "request",
    ] {
        settings[format!("{kind}_timeout")] = json!("60s");
    }

    settings["native_transport_timeout"] = json!("60s");
    settings
}

impl Installation {
    /// `CASSANDRA_HOME`'s, else the one that `dyno setup` installed, else the system's.
    pub fn find() -> Result<Installation> {
        let homes = machine::env_path("CASSANDRA_HOME")
            .into_iter()
            .chain([install::folder("cassandra")?, "/usr/share/cassandra".into()]);

        let examine = |home: PathBuf| {
            let entries = [home.join("lib"), home]
                .into_iter()
                .flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten().flatten());
            let mut jars: Vec<PathBuf> = entries
                .map(|entry| entry.path())
                .filter(|path| path.extension().is_some_and(|end| end == "jar"))
                .collect();
            jars.sort();

            let named = |start: &str| {
                jars.iter().find_map(|jar| {
                    Some((
                        jar.clone(),
                        jar.file_stem()?.to_str()?.strip_prefix(start)?.to_owned(),
                    ))
                })
            };
            let (_, version) =
                named("cassandra-all-5.").or_else(|| named("apache-cassandra-5."))?;
            Some((named("jamm-")?.0, jars, format!("5.{version}")))
        };

        let (agent, jars, version) = homes
            .filter_map(examine)
            .next()
            .context("Cassandra 5 is not installed")?;

        Ok(Installation {
            java: java()?,
            jars,
            agent,
            version,
        })
    }

    /// Starts nodes that each hold all of `seeded`, which is what three replicas on three nodes come to.
    /// Gives their addresses.
    pub fn start(&self, nodes: u8, seeded: Option<&Path>) -> Result<(Guard, Vec<SocketAddr>)> {
        let mut guard = Guard::new()?;
        std::fs::write(guard.folder.join("logback.xml"), LOGGING)?;
        let homes: Vec<PathBuf> = (0..nodes)
            .map(|node| guard.folder.join(format!("node{node}")))
            .collect();

        for home in &homes {
            folders::make_folder(home, true)?;
            seeded.map_or(Ok(()), |seeded| {
                folders::copy(&seeded.join("data"), &home.join("data"), true)
            })?;
        }

        let [gossip, native] = [free_port()?, free_port()?].map(|(port, _)| port);
        for (home, node) in homes.iter().zip(0..) {
            std::fs::write(
                home.join("cassandra.yaml"),
                settings(node, nodes, gossip, native).to_string(),
            )?;

            let home = home.display();
            let own = [
                format!("-javaagent:{}", self.agent.display()),
                format!("-Dcassandra.config=file:node{node}/cassandra.yaml"),
                format!("-Dcassandra.storagedir={home}"),
                format!("-Dcassandra.triggers_dir={home}/data"),
                format!("-Djava.io.tmpdir={home}"),
                "-cp".to_owned(),
                text::join(self.jars.iter().map(|jar| jar.display()), ":"),
                "org.apache.cassandra.service.CassandraDaemon".to_owned(),
            ];

            let opened = OPENED
                .iter()
                .map(|part| format!("--add-opens={part}=ALL-UNNAMED"));
            let arguments = FLAGS
                .into_iter()
                .map(str::to_owned)
                .chain(opened)
                .chain(own)
                .collect();

            let installation = self.agent.parent().unwrap_or(&self.agent).to_owned();
            guard.start(Launch {
                program: self.java.clone(),
                arguments,
                installation,
                memory: None,
            })?;
        }

        Ok((
            guard,
            (1..=nodes)
                .map(|node| (Ipv4Addr::new(127, 0, 0, node), native).into())
                .collect(),
        ))
    }
}
