BEGIN TRANSACTION;
CREATE TABLE audience (
	request_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	run_id TEXT, 
	PRIMARY KEY (request_id, name)
);
INSERT INTO "audience" VALUES('req_38068d84daa1cda986a1','*','grant');
INSERT INTO "audience" VALUES('req_73e5029b07aedf04b692','*','grant');
INSERT INTO "audience" VALUES('req_2cd130096aacbedaf8b5','*','notice');
INSERT INTO "audience" VALUES('external-approve','*',NULL);
INSERT INTO "audience" VALUES('req_a16ebabcd3382fe92c27','*','unknown-outcome');
INSERT INTO "audience" VALUES('req_4a9472c280f4d020b28e','*','waiting-question');
INSERT INTO "audience" VALUES('req_f9743238cb2a4f04dab4','finance','waiting-edited');
CREATE TABLE calls (
	id TEXT NOT NULL, 
	run_id TEXT, 
	step INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	agent TEXT NOT NULL, 
	tool TEXT, 
	proposed TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	status TEXT NOT NULL, 
	observation TEXT, 
	created_at DATETIME NOT NULL, 
	ended_at DATETIME, shown TEXT, search TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "calls" VALUES('call_dd4715252f45b53d06e4','grant',0,0,'support','refund','37eeed584a1f7bfb6e4a6bf6407d9d1a11ca546d10c31f65db16af9bf1719286','37eeed584a1f7bfb6e4a6bf6407d9d1a11ca546d10c31f65db16af9bf1719286','succeeded','"Refunded 1."','2026-12-25 19:54:36.695757','2026-12-25 19:54:36.842071','"Refunded 1."','refunded 1.');
INSERT INTO "calls" VALUES('call_a2aa4d3a798312638a46','grant',1,0,'support','refund','487e713aa82998745a5720fe97ac70f9ebd2c0d1f2cc51e7a4f4632b9fb5aac1','487e713aa82998745a5720fe97ac70f9ebd2c0d1f2cc51e7a4f4632b9fb5aac1','succeeded','"Refunded 2."','2026-12-25 19:54:36.893456','2026-12-25 19:54:36.960396','"Refunded 2."','refunded 2.');
INSERT INTO "calls" VALUES('call_5cef2a7e0791e5313d4d','notice',0,0,'support','refund','8d9d2c58ba0ebd48bde220ed25d3c5272088a89c302bfe146063ef003663e20f','8d9d2c58ba0ebd48bde220ed25d3c5272088a89c302bfe146063ef003663e20f','succeeded','"Refunded 300."','2026-12-25 19:54:37.111494','2026-12-25 19:54:37.377294','"Refunded 300."','refunded 300.');
INSERT INTO "calls" VALUES('call_0ff51e153e09e93fc3fa',NULL,0,0,'elsewhere','refund','2586d616db52d358a1e61587ce46c44997fbaffabf8d151bdc15e3a8348abd1d','2586d616db52d358a1e61587ce46c44997fbaffabf8d151bdc15e3a8348abd1d','open',NULL,'2026-12-25 19:54:37.667184',NULL,NULL,NULL);
INSERT INTO "calls" VALUES('call_3b14ef811be03591da93','unknown-outcome',0,0,'support','hang','b692265b94e7f475283f0f79fe986a7303416f7ae041587f7a55199c2a5d002b','b692265b94e7f475283f0f79fe986a7303416f7ae041587f7a55199c2a5d002b','unknown','"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."','2026-12-25 19:54:37.805908','2026-12-25 19:54:38.134243','"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."','outcome unknown: the tool started but did not report back. asked whether it took effect, ana answered: it went through another try would be a new call.');
INSERT INTO "calls" VALUES('call_f1b7e74a30e27ce80005','waiting-question',0,0,'support','ask_human','28f2833c8ad004e44e59c32512656c63857f57de17a1b62f2ebe503c34f1d436','28f2833c8ad004e44e59c32512656c63857f57de17a1b62f2ebe503c34f1d436','open',NULL,'2026-12-25 19:54:38.237476',NULL,NULL,NULL);
INSERT INTO "calls" VALUES('call_42b454f56fac58c4023c','waiting-edited',0,0,'support','refund','839490f40e8c3dd3f9c9e2300f3616db4913132e5d465c08f3fa2ecbfd260fbf','c964510254303c3316863e0ffd911065c1a22326436b61b653fe5543f455d35a','open',NULL,'2026-12-25 19:54:38.357366',NULL,NULL,NULL);
CREATE TABLE cancellations (
	run_id TEXT NOT NULL, 
	requested_by TEXT NOT NULL, 
	PRIMARY KEY (run_id)
);
INSERT INTO "cancellations" VALUES('waiting-question','ana');
CREATE TABLE cursors (
	id TEXT NOT NULL, 
	event_id BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "cursors" VALUES('cards',49);
CREATE TABLE deliveries (
	id TEXT NOT NULL, 
	request_id TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	receipt TEXT, 
	at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "deliveries" VALUES('msg_8429f4bfd0343b601b68','req_2cd130096aacbedaf8b5','hook','opened',1,'sent',1,NULL,'2026-12-25 19:54:37.278296');
INSERT INTO "deliveries" VALUES('msg_17eb1abb4db311635877','req_2cd130096aacbedaf8b5','hook','settled',1,'sent',1,NULL,'2026-12-25 19:54:37.481882');
CREATE TABLE events (
	id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	summary TEXT NOT NULL, 
	run_id TEXT, 
	request_id TEXT, 
	data TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "events" VALUES(1,'run.started','2026-12-25 19:54:36.467821','"Started by ana: [[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]"','grant',NULL,'{}');
INSERT INTO "events" VALUES(2,'call.assessed','2026-12-25 19:54:36.695757','"Policy asks about: refund(case=\"plain\", amount=1.0)"','grant',NULL,'{"call_id":"call_dd4715252f45b53d06e4","tool":"refund","effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(3,'request.opened','2026-12-25 19:54:36.716821','"Approval needed: refund(case=\"plain\", amount=1.0)"','grant','req_38068d84daa1cda986a1','{}');
INSERT INTO "events" VALUES(4,'decision.accepted','2026-12-25 19:54:36.779567','"ana approved via api"','grant','req_38068d84daa1cda986a1','{"id":"approve-ana-1","action":"approve","by":"ana","via":"api","revision":1,"rules":["plain"],"grant":{}}');
INSERT INTO "events" VALUES(5,'request.approved','2026-12-25 19:54:36.779567','"Request approved by ana"','grant','req_38068d84daa1cda986a1','{"by":"ana"}');
INSERT INTO "events" VALUES(6,'grant.given','2026-12-25 19:54:36.822850','"ana will always allow refund by support in run grant"','grant','req_38068d84daa1cda986a1','{"grant_id":"grant_433a414dabf1bdbc6732"}');
INSERT INTO "events" VALUES(7,'call.started','2026-12-25 19:54:36.822850','"refund started"','grant',NULL,'{"call_id":"call_dd4715252f45b53d06e4","tool":"refund"}');
INSERT INTO "events" VALUES(8,'call.succeeded','2026-12-25 19:54:36.842071','"refund returned: Refunded 1."','grant',NULL,'{"call_id":"call_dd4715252f45b53d06e4","tool":"refund","result":"Refunded 1."}');
INSERT INTO "events" VALUES(9,'call.assessed','2026-12-25 19:54:36.893456','"Policy asks about: refund(case=\"plain\", amount=2.0)"','grant',NULL,'{"call_id":"call_a2aa4d3a798312638a46","tool":"refund","effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(10,'request.opened','2026-12-25 19:54:36.904052','"Approval needed: refund(case=\"plain\", amount=2.0)"','grant','req_73e5029b07aedf04b692','{}');
INSERT INTO "events" VALUES(11,'decision.accepted','2026-12-25 19:54:36.904052','"A grant from ana met plain"','grant','req_73e5029b07aedf04b692','{"id":"grant_433a414dabf1bdbc6732","action":"approve","by":"ana","role":"grant","via":"grant","revision":1,"rules":["plain"]}');
INSERT INTO "events" VALUES(12,'request.approved','2026-12-25 19:54:36.904052','"Request approved by a grant from ana"','grant','req_73e5029b07aedf04b692','{"by":"ana"}');
INSERT INTO "events" VALUES(13,'call.started','2026-12-25 19:54:36.956243','"refund started"','grant',NULL,'{"call_id":"call_a2aa4d3a798312638a46","tool":"refund"}');
INSERT INTO "events" VALUES(14,'call.succeeded','2026-12-25 19:54:36.960396','"refund returned: Refunded 2."','grant',NULL,'{"call_id":"call_a2aa4d3a798312638a46","tool":"refund","result":"Refunded 2."}');
INSERT INTO "events" VALUES(15,'model.said','2026-12-25 19:54:36.994214','"Refunded 2."','grant',NULL,'{"step":2,"text":"Refunded 2."}');
INSERT INTO "events" VALUES(16,'run.completed','2026-12-25 19:54:36.994214','"Run completed"','grant',NULL,'{}');
INSERT INTO "events" VALUES(17,'run.started','2026-12-25 19:54:37.079455','"Started by ana: [[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]"','notice',NULL,'{}');
INSERT INTO "events" VALUES(18,'call.assessed','2026-12-25 19:54:37.111494','"Policy asks about: refund(case=\"told\", amount=300.0)"','notice',NULL,'{"call_id":"call_5cef2a7e0791e5313d4d","tool":"refund","effect":"ask","reason":"Approval is needed under rule ''told''.","rules":["told"],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(19,'request.opened','2026-12-25 19:54:37.121317','"Approval needed: refund(case=\"told\", amount=300.0)"','notice','req_2cd130096aacbedaf8b5','{}');
INSERT INTO "events" VALUES(20,'delivery.sent','2026-12-25 19:54:37.278296','"Told hook of the request: posted hitl.approval.requested, unsigned"','notice','req_2cd130096aacbedaf8b5','{"status":"sent","channel":"hook","notice":"opened","attempt":1}');
INSERT INTO "events" VALUES(21,'decision.accepted','2026-12-25 19:54:37.318368','"ana approved via api"','notice','req_2cd130096aacbedaf8b5','{"id":"approve-ana-1","action":"approve","by":"ana","via":"api","revision":1,"rules":["told"]}');
INSERT INTO "events" VALUES(22,'request.approved','2026-12-25 19:54:37.318368','"Request approved by ana"','notice','req_2cd130096aacbedaf8b5','{"by":"ana"}');
INSERT INTO "events" VALUES(23,'call.started','2026-12-25 19:54:37.369027','"refund started"','notice',NULL,'{"call_id":"call_5cef2a7e0791e5313d4d","tool":"refund"}');
INSERT INTO "events" VALUES(24,'call.succeeded','2026-12-25 19:54:37.377294','"refund returned: Refunded 300."','notice',NULL,'{"call_id":"call_5cef2a7e0791e5313d4d","tool":"refund","result":"Refunded 300."}');
INSERT INTO "events" VALUES(25,'model.said','2026-12-25 19:54:37.428096','"Refunded 300."','notice',NULL,'{"step":1,"text":"Refunded 300."}');
INSERT INTO "events" VALUES(26,'run.completed','2026-12-25 19:54:37.428096','"Run completed"','notice',NULL,'{}');
INSERT INTO "events" VALUES(27,'delivery.sent','2026-12-25 19:54:37.481882','"Told hook of the outcome: posted hitl.approval.settled, unsigned"','notice','req_2cd130096aacbedaf8b5','{"status":"sent","channel":"hook","notice":"settled","attempt":1}');
INSERT INTO "events" VALUES(28,'run.started','2026-12-25 19:54:37.530233','"Started by ana: [\"fail\"]"','failed',NULL,'{}');
INSERT INTO "events" VALUES(29,'run.failed','2026-12-25 19:54:37.568322','"Run failed: The key is wrong."','failed',NULL,'{}');
INSERT INTO "events" VALUES(30,'request.opened','2026-12-25 19:54:37.641254','"Approval needed: refund(case=\"plain\", amount=300)"',NULL,'external-approve','{}');
INSERT INTO "events" VALUES(31,'decision.accepted','2026-12-25 19:54:37.697161','"ana approved via api"',NULL,'external-approve','{"id":"approve-ana-1","action":"approve","by":"ana","via":"api","revision":1,"rules":["plain"]}');
INSERT INTO "events" VALUES(32,'request.approved','2026-12-25 19:54:37.697161','"Request approved by ana"',NULL,'external-approve','{"by":"ana"}');
INSERT INTO "events" VALUES(33,'run.started','2026-12-25 19:54:37.769938','"Started by ana: [[[\"hang\", {}]]]"','unknown-outcome',NULL,'{}');
INSERT INTO "events" VALUES(34,'call.assessed','2026-12-25 19:54:37.805908','"Allowed: hang()"','unknown-outcome',NULL,'{"call_id":"call_3b14ef811be03591da93","tool":"hang","effect":"allow","reason":"The tool needs no approval.","rules":[],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(35,'call.started','2026-12-25 19:54:37.845245','"hang started"','unknown-outcome',NULL,'{"call_id":"call_3b14ef811be03591da93","tool":"hang"}');
INSERT INTO "events" VALUES(36,'call.doubted','2026-12-25 19:54:38.051238','"hang started but has not reported back"','unknown-outcome',NULL,'{"call_id":"call_3b14ef811be03591da93"}');
INSERT INTO "events" VALUES(37,'request.opened','2026-12-25 19:54:38.061081','"Question: hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739c\u2026"','unknown-outcome','req_a16ebabcd3382fe92c27','{}');
INSERT INTO "events" VALUES(38,'decision.accepted','2026-12-25 19:54:38.106307','"ana replied via api: It went through"','unknown-outcome','req_a16ebabcd3382fe92c27','{"id":"reply-ana-1","action":"reply","by":"ana","via":"api","revision":1,"rules":["questions"],"answer":"It went through"}');
INSERT INTO "events" VALUES(39,'request.answered','2026-12-25 19:54:38.106307','"Request answered by ana"','unknown-outcome','req_a16ebabcd3382fe92c27','{"by":"ana"}');
INSERT INTO "events" VALUES(40,'call.unknown','2026-12-25 19:54:38.134243','"hang: Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."','unknown-outcome',NULL,'{"call_id":"call_3b14ef811be03591da93","tool":"hang","result":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."}');
INSERT INTO "events" VALUES(41,'model.said','2026-12-25 19:54:38.160078','"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."','unknown-outcome',NULL,'{"step":1,"text":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."}');
INSERT INTO "events" VALUES(42,'run.completed','2026-12-25 19:54:38.160078','"Run completed"','unknown-outcome',NULL,'{}');
INSERT INTO "events" VALUES(43,'run.started','2026-12-25 19:54:38.218131','"Started by ana: [[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]"','waiting-question',NULL,'{}');
INSERT INTO "events" VALUES(44,'request.opened','2026-12-25 19:54:38.244661','"Question: Which order?"','waiting-question','req_4a9472c280f4d020b28e','{}');
INSERT INTO "events" VALUES(45,'run.started','2026-12-25 19:54:38.320624','"Started by ana: [[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]"','waiting-edited',NULL,'{}');
INSERT INTO "events" VALUES(46,'call.assessed','2026-12-25 19:54:38.357366','"Policy asks about: refund(case=\"pair\", amount=300.0)"','waiting-edited',NULL,'{"call_id":"call_42b454f56fac58c4023c","tool":"refund","effect":"ask","reason":"Approval is needed under rule ''pair''.","rules":["pair"],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(47,'request.opened','2026-12-25 19:54:38.367439','"Approval needed: refund(case=\"pair\", amount=300.0)"','waiting-edited','req_f9743238cb2a4f04dab4','{}');
INSERT INTO "events" VALUES(48,'decision.accepted','2026-12-25 19:54:38.410639','"ben edited the call to refund(case=\"pair\", amount=120.0) and approved via api"','waiting-edited','req_f9743238cb2a4f04dab4','{"id":"approve-ben-1","action":"approve","by":"ben","via":"api","revision":2,"rules":["pair"],"edited":true}');
INSERT INTO "events" VALUES(49,'run.cancelling','2026-12-25 19:54:41.535934','"ana asked to cancel the run"','waiting-question',NULL,'{"by":"ana"}');
CREATE TABLE executions (
	id TEXT NOT NULL, 
	call_id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	doubt TEXT, 
	result TEXT, 
	output TEXT, 
	claimed_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	PRIMARY KEY (id)
);
INSERT INTO "executions" VALUES('exec_65dc5651b6c7150b8b04','call_dd4715252f45b53d06e4','cd9975d99a8e41cf8d5e3ca5726abcc2 01a2aec5-0227-7477-9e58-2a4814c6cdea effc17b80efb44ffb3ff8a04905d5488',1,NULL,'{"doubt":null,"status":"succeeded","result":"Refunded 1.","asking":null}','"Refunded 1."','2026-12-25 19:54:36.822850','2026-12-25 19:54:36.842071');
INSERT INTO "executions" VALUES('exec_0ad4de63299ee611518c','call_a2aa4d3a798312638a46','cd9975d99a8e41cf8d5e3ca5726abcc2 01a2aec5-0227-7477-9e58-2a4814c6cdea 059b121510684697a128a1139cca7f3f',1,NULL,'{"doubt":null,"status":"succeeded","result":"Refunded 2.","asking":null}','"Refunded 2."','2026-12-25 19:54:36.956243','2026-12-25 19:54:36.960396');
INSERT INTO "executions" VALUES('exec_7872547b713a15353780','call_5cef2a7e0791e5313d4d','cd9975d99a8e41cf8d5e3ca5726abcc2 01a2aec5-0486-70e7-a494-6b48d8537d1d 8a1f38b766c242ea8f7a9768929832aa',1,NULL,'{"doubt":null,"status":"succeeded","result":"Refunded 300.","asking":null}','"Refunded 300."','2026-12-25 19:54:37.369027','2026-12-25 19:54:37.377294');
INSERT INTO "executions" VALUES('exec_8f0bbb4925739cb594be','call_3b14ef811be03591da93','cd9975d99a8e41cf8d5e3ca5726abcc2 01a2aec5-0744-7865-b9cf-30aa15cea6c4 d701b15e234c4dd180eea85554ee6ae2',1,'{"kind":"question","subject":"41846544b864aeee54e4ae206e4754d1cc92566206a57c15e767ff349a351347","summary":"hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739c…","terms":[{"name":"questions","timeout":31536000.0,"fingerprint":"223c692758eaa352","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":null}',NULL,NULL,'2026-12-25 19:54:37.845245',NULL);
CREATE TABLE grant_uses (
	request_id TEXT NOT NULL, 
	grant_id TEXT NOT NULL, 
	decision TEXT NOT NULL, 
	PRIMARY KEY (request_id, grant_id)
);
INSERT INTO "grant_uses" VALUES('req_73e5029b07aedf04b692','grant_433a414dabf1bdbc6732','{"id":"grant_433a414dabf1bdbc6732","action":"approve","by":"ana","role":"grant","via":"grant","at":"2026-12-25T19:54:36.904052Z","revision":null,"rules":["plain"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}');
CREATE TABLE grants (
	id TEXT NOT NULL, 
	giver TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	run_id TEXT, 
	uses INTEGER, 
	used INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME, 
	revoked_at DATETIME, 
	terms TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "grants" VALUES('grant_433a414dabf1bdbc6732','ana','support','refund','grant',NULL,1,'2026-12-25 19:54:36.779567',NULL,NULL,'{"id":"grant_433a414dabf1bdbc6732","by":"ana","request_id":"req_38068d84daa1cda986a1","agent":"support","server":null,"tool":"refund","scope":"run","run_id":"grant","rules":{"plain":"4d23abc3cbe8a49b"},"when":null,"uses":null,"used":0,"created_at":"2026-12-25T19:54:36.779567Z","expires_at":null,"status":"active","fault":null}');
CREATE TABLE large_values (
	ref TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (ref)
);
INSERT INTO "large_values" VALUES('37eeed584a1f7bfb6e4a6bf6407d9d1a11ca546d10c31f65db16af9bf1719286','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"plain","amount":1.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"plain","amount":1.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"plain","amount":1},"secrets":[],"secret_keys":[],"public_keys":[],"key":"24e9468404d65d352c1eea7c66ffb6bc","verdict":{"effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('487e713aa82998745a5720fe97ac70f9ebd2c0d1f2cc51e7a4f4632b9fb5aac1','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"plain","amount":2.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"plain","amount":2.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"plain","amount":2},"secrets":[],"secret_keys":[],"public_keys":[],"key":"24e9468404d65d352c1eea7c66ffb6bc","verdict":{"effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('8d9d2c58ba0ebd48bde220ed25d3c5272088a89c302bfe146063ef003663e20f','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"told","amount":300.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"told","amount":300.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"told","amount":300},"secrets":[],"secret_keys":[],"public_keys":[],"key":"24e9468404d65d352c1eea7c66ffb6bc","verdict":{"effect":"ask","reason":"Approval is needed under rule ''told''.","rules":["told"],"terms":[{"name":"told","timeout":31536000.0,"fingerprint":"29a57fa357a85d42","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":["hook"],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('ccb9210ffe01e2a66803e5d1bb94531faeacb48bbf8f69aafa8805b0a61c4ce8','{"agent":"elsewhere","tool":"refund","arguments":{"case":"plain","amount":300},"id":"external-approve"}');
INSERT INTO "large_values" VALUES('2586d616db52d358a1e61587ce46c44997fbaffabf8d151bdc15e3a8348abd1d','{"shown":{"agent":"elsewhere","server":null,"tool":"refund","arguments":{"case":"plain","amount":300},"omitted":[],"question":null,"preview":null,"task":null,"last_words":null},"call":{"agent":"elsewhere","tool":"refund","arguments":{"case":"plain","amount":300},"server":null,"started_by":"backend","read_only":false,"requires_approval":null,"default_timeout":null},"raw":null,"secrets":[],"secret_keys":[],"public_keys":[],"key":"24e9468404d65d352c1eea7c66ffb6bc","verdict":{"effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('b692265b94e7f475283f0f79fe986a7303416f7ae041587f7a55199c2a5d002b','{"shown":{"agent":"support","server":null,"tool":"hang","arguments":{},"omitted":[],"question":null,"preview":null,"task":"[[[\"hang\", {}]]]","last_words":null},"call":{"agent":"support","tool":"hang","arguments":{},"server":null,"started_by":"ana","read_only":false,"requires_approval":false,"default_timeout":null},"raw":null,"secrets":[],"secret_keys":[],"public_keys":[],"key":"24e9468404d65d352c1eea7c66ffb6bc","verdict":{"effect":"allow","reason":"The tool needs no approval.","rules":[],"terms":[],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('41846544b864aeee54e4ae206e4754d1cc92566206a57c15e767ff349a351347','{"shown":{"agent":"support","server":null,"tool":"hang","arguments":{},"omitted":[],"question":"hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739cb594be)","preview":null,"task":"[[[\"hang\", {}]]]","last_words":null},"call":{"agent":"support","tool":"hang","arguments":{},"server":null,"started_by":"ana","read_only":false,"requires_approval":false,"default_timeout":null},"raw":null,"secrets":[],"secret_keys":[],"public_keys":[],"key":"24e9468404d65d352c1eea7c66ffb6bc","verdict":{"effect":"allow","reason":"The tool needs no approval.","rules":[],"terms":[],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('28f2833c8ad004e44e59c32512656c63857f57de17a1b62f2ebe503c34f1d436','{"shown":{"agent":"support","server":null,"tool":"ask_human","arguments":null,"omitted":[],"question":"Which order?","preview":null,"task":"[[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]","last_words":null},"call":null,"raw":null,"secrets":[],"secret_keys":[],"public_keys":[],"key":"24e9468404d65d352c1eea7c66ffb6bc","verdict":null,"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('839490f40e8c3dd3f9c9e2300f3616db4913132e5d465c08f3fa2ecbfd260fbf','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"pair","amount":300.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"pair","amount":300.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"pair","amount":300},"secrets":[],"secret_keys":[],"public_keys":[],"key":"24e9468404d65d352c1eea7c66ffb6bc","verdict":{"effect":"ask","reason":"Approval is needed under rule ''pair''.","rules":["pair"],"terms":[{"name":"pair","timeout":31536000.0,"fingerprint":"c36de3911ae975fa","reason":null,"approvers":["finance"],"quorum":2,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('36689f496bc567965d43cd12910fb9bbe437320680b146e65c875d9c715b21ce','{"case":"pair","amount":120}');
INSERT INTO "large_values" VALUES('c964510254303c3316863e0ffd911065c1a22326436b61b653fe5543f455d35a','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"pair","amount":120.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"pair","amount":120.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"pair","amount":120},"secrets":[],"secret_keys":[],"public_keys":[],"key":"24e9468404d65d352c1eea7c66ffb6bc","verdict":{"effect":"ask","reason":"Approval is needed under rule ''pair''.","rules":["pair"],"terms":[{"name":"pair","timeout":31536000.0,"fingerprint":"c36de3911ae975fa","reason":null,"approvers":["finance"],"quorum":2,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
CREATE TABLE ledger_identity (
	slot INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	PRIMARY KEY (slot)
);
INSERT INTO "ledger_identity" VALUES(1,'2c7cd6a4c1001278b68d9d40abea264e');
INSERT INTO "ledger_identity" VALUES(2,'24e9468404d65d352c1eea7c66ffb6bc');
CREATE TABLE links (
	hash TEXT NOT NULL, 
	purpose TEXT NOT NULL, 
	data TEXT NOT NULL, 
	expires_at DATETIME, 
	spent_at DATETIME, 
	PRIMARY KEY (hash)
);
INSERT INTO "links" VALUES('b363e26efb6b2a66815a3fbda0e27561f6dd0f6e663af9562f416df9822ccef6','callbacks','{"request_id":"req_2cd130096aacbedaf8b5","revision":1,"voter":"hook"}','2028-01-24 19:54:37.259406',NULL);
CREATE TABLE processes (
	id TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	stopped_at DATETIME, 
	process TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "processes" VALUES('b97cf8dd98d8455383837a3c20b8424b','2026-12-25 19:54:35.226452',NULL,'{"id":"b97cf8dd98d8455383837a3c20b8424b","role":"api","host":"recorder","pid":32178,"policy_version":"9d12a6ece377","policy":{"timeout":31536000.0,"rules":[{"effect":"ask","name":"plain","tool":["refund"],"when":"args.case == ''plain''"},{"effect":"allow","name":"allowed","tool":["refund"],"when":"args.case == ''allowed''"},{"effect":"deny","name":"denied","tool":["refund"],"when":"args.case == ''denied''"},{"effect":"ask","name":"brief","tool":["refund"],"when":"args.case == ''brief''","timeout":0.3},{"effect":"ask","name":"fatal","tool":["refund"],"when":"args.case == ''fatal''","timeout":0.3,"on_timeout":"stop"},{"effect":"ask","name":"pair","tool":["refund"],"when":"args.case == ''pair''","approvers":["finance"],"quorum":2},{"effect":"ask","name":"crowd","tool":["refund"],"when":"args.case == ''crowd''","quorum":4},{"effect":"ask","name":"judged","tool":["refund"],"when":"args.case == ''judged''","decider":"auto_approve"},{"effect":"ask","name":"told","tool":["refund"],"when":"args.case == ''told''","notify":["hook"]},{"effect":"ask","name":"nagging","tool":["refund"],"when":"args.case == ''nagging''","remind_every":1.0},{"effect":"ask","name":"slow","tool":["refund"],"when":"args.case == ''slow''","approvers":["finance"],"escalate":[{"after":0.5,"approvers":["directors"],"notify":["hook"]}]}]},"agents":[],"slots":{}}');
INSERT INTO "processes" VALUES('cd9975d99a8e41cf8d5e3ca5726abcc2','2026-12-25 19:54:36.090971','2026-12-25 19:54:38.517546','{"id":"cd9975d99a8e41cf8d5e3ca5726abcc2","role":"worker","host":"recorder","pid":32178,"policy_version":"9d12a6ece377","policy":{"timeout":31536000.0,"rules":[{"effect":"ask","name":"plain","tool":["refund"],"when":"args.case == ''plain''"},{"effect":"allow","name":"allowed","tool":["refund"],"when":"args.case == ''allowed''"},{"effect":"deny","name":"denied","tool":["refund"],"when":"args.case == ''denied''"},{"effect":"ask","name":"brief","tool":["refund"],"when":"args.case == ''brief''","timeout":0.3},{"effect":"ask","name":"fatal","tool":["refund"],"when":"args.case == ''fatal''","timeout":0.3,"on_timeout":"stop"},{"effect":"ask","name":"pair","tool":["refund"],"when":"args.case == ''pair''","approvers":["finance"],"quorum":2},{"effect":"ask","name":"crowd","tool":["refund"],"when":"args.case == ''crowd''","quorum":4},{"effect":"ask","name":"judged","tool":["refund"],"when":"args.case == ''judged''","decider":"auto_approve"},{"effect":"ask","name":"told","tool":["refund"],"when":"args.case == ''told''","notify":["hook"]},{"effect":"ask","name":"nagging","tool":["refund"],"when":"args.case == ''nagging''","remind_every":1.0},{"effect":"ask","name":"slow","tool":["refund"],"when":"args.case == ''slow''","approvers":["finance"],"escalate":[{"after":0.5,"approvers":["directors"],"notify":["hook"]}]}]},"agents":[{"name":"support","model":"scripted","tools":[{"name":"refund","description":"","parameters":{"additionalProperties":false,"properties":{"case":{"type":"string"},"amount":{"type":"number"}},"required":["case","amount"],"type":"object"},"read_only":false,"requires_approval":null},{"name":"find_order","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":true,"requires_approval":null},{"name":"close_account","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":null},{"name":"book","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":false},{"name":"hang","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":false},{"name":"dawdle","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":false},{"name":"transfer","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":null},{"name":"ask_human","description":"Ask a person a question, and wait for the answer. Give `choices` to limit the answers.","parameters":{"additionalProperties":false,"properties":{"question":{"minLength":1,"type":"string"},"choices":{"anyOf":[{"items":{"maxLength":200,"minLength":1,"type":"string"},"maxItems":25,"type":"array"},{"type":"null"}],"default":null}},"required":["question"],"type":"object"},"read_only":true,"requires_approval":null}]}],"slots":{"model":1000,"allowed-tool":500,"approved-tool":500,"gate":500}}');
CREATE TABLE queue (
	request_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	expires_at DATETIME NOT NULL, 
	PRIMARY KEY (request_id, name)
);
INSERT INTO "queue" VALUES('req_4a9472c280f4d020b28e','*','2027-12-25 19:54:38.244661');
INSERT INTO "queue" VALUES('req_4a9472c280f4d020b28e','ana','2027-12-25 19:54:38.244661');
INSERT INTO "queue" VALUES('req_f9743238cb2a4f04dab4','ana','2027-12-25 19:54:38.367439');
INSERT INTO "queue" VALUES('req_f9743238cb2a4f04dab4','finance','2027-12-25 19:54:38.367439');
CREATE TABLE receipts (
	request_id TEXT NOT NULL, 
	voter TEXT NOT NULL, 
	decision_id TEXT NOT NULL, 
	receipt TEXT NOT NULL, 
	PRIMARY KEY (request_id, voter, decision_id)
);
INSERT INTO "receipts" VALUES('req_38068d84daa1cda986a1','ana','approve-ana-1','{"request_id":"req_38068d84daa1cda986a1","decision_id":"approve-ana-1","by":"ana","action":"approve","at":"2026-12-25T19:54:36.779567Z","fingerprint":"d309d021e6b67e5cc5e66ed387c0a0cf9f44ec324a3ab9aa0d87431ab4b05405","refusal":null}');
INSERT INTO "receipts" VALUES('req_2cd130096aacbedaf8b5','ana','approve-ana-1','{"request_id":"req_2cd130096aacbedaf8b5","decision_id":"approve-ana-1","by":"ana","action":"approve","at":"2026-12-25T19:54:37.318368Z","fingerprint":"a88f6ddb302347a1ace4049949f0b6f4dde3abb3357a09a21490d3bb9c1751ff","refusal":null}');
INSERT INTO "receipts" VALUES('external-approve','ana','approve-ana-1','{"request_id":"external-approve","decision_id":"approve-ana-1","by":"ana","action":"approve","at":"2026-12-25T19:54:37.697161Z","fingerprint":"a88f6ddb302347a1ace4049949f0b6f4dde3abb3357a09a21490d3bb9c1751ff","refusal":null}');
INSERT INTO "receipts" VALUES('req_a16ebabcd3382fe92c27','ana','reply-ana-1','{"request_id":"req_a16ebabcd3382fe92c27","decision_id":"reply-ana-1","by":"ana","action":"reply","at":"2026-12-25T19:54:38.106307Z","fingerprint":"edfdbcfc1b52d7742cd8d28cfc96101c7ff8d7a7437635e7dac5496c1cd77ea0","refusal":null}');
INSERT INTO "receipts" VALUES('req_f9743238cb2a4f04dab4','ben','approve-ben-1','{"request_id":"req_f9743238cb2a4f04dab4","decision_id":"approve-ben-1","by":"ben","action":"approve","at":"2026-12-25T19:54:38.410639Z","fingerprint":"e3940fdef4049ea6804248fc4952060600ea1f72827808e64d37e33816f78454","refusal":null}');
CREATE TABLE requests (
	id TEXT NOT NULL, 
	run_id TEXT, 
	call_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	status TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	tool TEXT, 
	digest TEXT NOT NULL, 
	started_by TEXT, 
	opened_by TEXT, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME NOT NULL, 
	settled_at DATETIME, 
	summary TEXT NOT NULL, 
	state TEXT NOT NULL, 
	search TEXT NOT NULL, 
	shown TEXT NOT NULL, search_state TEXT, revisions TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "requests" VALUES('req_38068d84daa1cda986a1','grant','call_dd4715252f45b53d06e4','approval','approved','support','refund','85f08e30a3dab92720641cd7a530e9e4f0857e2167b92ddde96174b3ccb0f35f','ana','ana','2026-12-25 19:54:36.716821','2027-12-25 19:54:36.716821','2026-12-25 19:54:36.779567','refund(case="plain", amount=1.0)','{"id":"req_38068d84daa1cda986a1","run_id":"grant","call_id":"call_dd4715252f45b53d06e4","kind":"approval","subject":"37eeed584a1f7bfb6e4a6bf6407d9d1a11ca546d10c31f65db16af9bf1719286","started_by":"ana","choices":null,"status":"approved","revision":1,"version":2,"created_at":"2026-12-25T19:54:36.716821Z","opened_at":"2026-12-25T19:54:36.716821Z","expires_at":"2027-12-25T19:54:36.716821Z","rules":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T19:54:36.716821Z","votes":["ana"],"met":true,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"approve-ana-1","action":"approve","by":"ana","role":"person","via":"api","at":"2026-12-25T19:54:36.779567Z","revision":1,"rules":["plain"],"edited":false,"comment":null,"grant":{"scope":"run","for":null,"uses":null,"when":null},"reason":null,"stop_run":false,"answer":null}],"announced":0,"channels":[],"settled_at":"2026-12-25T19:54:36.779567Z","settled_by":"ana","reason":null,"answer":null,"stop_run":false}','req_38068d84daa1cda986a1
grant
ana
ana
support
refund
[[["refund", {"case": "plain", "amount": 1}]], [["refund", {"case": "plain", "amount": 2}]]]
case plain
amount 1.0','{"agent":"support","server":null,"tool":"refund","arguments":{"case":"plain","amount":1.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","last_words":null}','approved by ana','[]');
INSERT INTO "requests" VALUES('req_73e5029b07aedf04b692','grant','call_a2aa4d3a798312638a46','approval','approved','support','refund','a065aaf099a69a61c1056f49e4888170233da6de8b502abe6b2e76db280e0d4f','ana','ana','2026-12-25 19:54:36.904052','2027-12-25 19:54:36.904052','2026-12-25 19:54:36.904052','refund(case="plain", amount=2.0)','{"id":"req_73e5029b07aedf04b692","run_id":"grant","call_id":"call_a2aa4d3a798312638a46","kind":"approval","subject":"487e713aa82998745a5720fe97ac70f9ebd2c0d1f2cc51e7a4f4632b9fb5aac1","started_by":"ana","choices":null,"status":"approved","revision":1,"version":2,"created_at":"2026-12-25T19:54:36.904052Z","opened_at":"2026-12-25T19:54:36.904052Z","expires_at":"2027-12-25T19:54:36.904052Z","rules":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T19:54:36.904052Z","votes":[],"met":true,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"grant_433a414dabf1bdbc6732","action":"approve","by":"ana","role":"grant","via":"grant","at":"2026-12-25T19:54:36.904052Z","revision":1,"rules":["plain"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}],"announced":0,"channels":[],"settled_at":"2026-12-25T19:54:36.904052Z","settled_by":"ana","reason":null,"answer":null,"stop_run":false}','req_73e5029b07aedf04b692
grant
ana
ana
support
refund
[[["refund", {"case": "plain", "amount": 1}]], [["refund", {"case": "plain", "amount": 2}]]]
case plain
amount 2.0','{"agent":"support","server":null,"tool":"refund","arguments":{"case":"plain","amount":2.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","last_words":null}','approved by a grant from ana','[]');
INSERT INTO "requests" VALUES('req_2cd130096aacbedaf8b5','notice','call_5cef2a7e0791e5313d4d','approval','approved','support','refund','3aee83d65eaab0e41a75b618f1db683b07bdcb48fabaaf597b93ffd20291f031','ana','ana','2026-12-25 19:54:37.121317','2027-12-25 19:54:37.121317','2026-12-25 19:54:37.318368','refund(case="told", amount=300.0)','{"id":"req_2cd130096aacbedaf8b5","run_id":"notice","call_id":"call_5cef2a7e0791e5313d4d","kind":"approval","subject":"8d9d2c58ba0ebd48bde220ed25d3c5272088a89c302bfe146063ef003663e20f","started_by":"ana","choices":null,"status":"approved","revision":1,"version":3,"created_at":"2026-12-25T19:54:37.121317Z","opened_at":"2026-12-25T19:54:37.121317Z","expires_at":"2027-12-25T19:54:37.121317Z","rules":[{"name":"told","timeout":31536000.0,"fingerprint":"29a57fa357a85d42","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":["hook"],"decider":null,"error":null,"deadline":"2027-12-25T19:54:37.121317Z","votes":["ana"],"met":true,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"approve-ana-1","action":"approve","by":"ana","role":"person","via":"api","at":"2026-12-25T19:54:37.318368Z","revision":1,"rules":["told"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}],"announced":1,"channels":["hook"],"settled_at":"2026-12-25T19:54:37.318368Z","settled_by":"ana","reason":null,"answer":null,"stop_run":false}','req_2cd130096aacbedaf8b5
notice
ana
ana
support
refund
[[["refund", {"case": "told", "amount": 300}]]]
case told
amount 300.0','{"agent":"support","server":null,"tool":"refund","arguments":{"case":"told","amount":300.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]","last_words":null}','approved by ana','[]');
INSERT INTO "requests" VALUES('external-approve',NULL,'call_0ff51e153e09e93fc3fa','approval','approved','elsewhere','refund','87be993ff84f4db304a92ba607ac7848d7b610b6929b5392776a6f1761d7fe26','backend','backend','2026-12-25 19:54:37.641254','2027-12-25 19:54:37.641254','2026-12-25 19:54:37.697161','refund(case="plain", amount=300)','{"id":"external-approve","run_id":null,"call_id":"call_0ff51e153e09e93fc3fa","kind":"approval","subject":"2586d616db52d358a1e61587ce46c44997fbaffabf8d151bdc15e3a8348abd1d","started_by":"backend","choices":null,"status":"approved","revision":1,"version":2,"created_at":"2026-12-25T19:54:37.641254Z","opened_at":"2026-12-25T19:54:37.641254Z","expires_at":"2027-12-25T19:54:37.641254Z","rules":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T19:54:37.641254Z","votes":["ana"],"met":true,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"approve-ana-1","action":"approve","by":"ana","role":"person","via":"api","at":"2026-12-25T19:54:37.697161Z","revision":1,"rules":["plain"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}],"announced":0,"channels":[],"settled_at":"2026-12-25T19:54:37.697161Z","settled_by":"ana","reason":null,"answer":null,"stop_run":false}','external-approve
backend
backend
elsewhere
refund
case plain
amount 300','{"agent":"elsewhere","server":null,"tool":"refund","arguments":{"case":"plain","amount":300},"omitted":[],"question":null,"preview":null,"task":null,"last_words":null}','approved by ana','[]');
INSERT INTO "requests" VALUES('req_a16ebabcd3382fe92c27','unknown-outcome','call_3b14ef811be03591da93','question','answered','support','hang','3000bda7e1eedbf49d020e4e4bbbe3c07d28e9bb20a85384780b4fe48013ea43','ana','ana','2026-12-25 19:54:38.061081','2027-12-25 19:54:38.061081','2026-12-25 19:54:38.106307','hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739c…','{"id":"req_a16ebabcd3382fe92c27","run_id":"unknown-outcome","call_id":"call_3b14ef811be03591da93","kind":"question","subject":"41846544b864aeee54e4ae206e4754d1cc92566206a57c15e767ff349a351347","started_by":"ana","choices":null,"status":"answered","revision":1,"version":2,"created_at":"2026-12-25T19:54:38.061081Z","opened_at":"2026-12-25T19:54:38.061081Z","expires_at":"2027-12-25T19:54:38.061081Z","rules":[{"name":"questions","timeout":31536000.0,"fingerprint":"223c692758eaa352","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T19:54:38.061081Z","votes":[],"met":false,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"reply-ana-1","action":"reply","by":"ana","role":"person","via":"api","at":"2026-12-25T19:54:38.106307Z","revision":1,"rules":["questions"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":"It went through"}],"announced":0,"channels":[],"settled_at":"2026-12-25T19:54:38.106307Z","settled_by":"ana","reason":null,"answer":"It went through","stop_run":false}','req_a16ebabcd3382fe92c27
unknown-outcome
ana
ana
support
hang
question
hang() started, but it passed its timeout of 0s, so its outcome is unknown. it will not be run again. did it take effect? (idempotency key: exec_8f0bbb4925739cb594be)
[[["hang", {}]]]','{"agent":"support","server":null,"tool":"hang","arguments":{},"omitted":[],"question":"hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739cb594be)","preview":null,"task":"[[[\"hang\", {}]]]","last_words":null}','answered by ana: it went through','[]');
INSERT INTO "requests" VALUES('req_4a9472c280f4d020b28e','waiting-question','call_f1b7e74a30e27ce80005','question','pending','support','ask_human','cc39fd14b4b9746b60a0e6fd1359c65fd532b9ced31c1600cc0f179ed59b6c28','ana','ana','2026-12-25 19:54:38.244661','2027-12-25 19:54:38.244661',NULL,'Which order?','{"id":"req_4a9472c280f4d020b28e","run_id":"waiting-question","call_id":"call_f1b7e74a30e27ce80005","kind":"question","subject":"28f2833c8ad004e44e59c32512656c63857f57de17a1b62f2ebe503c34f1d436","started_by":"ana","choices":["A1","B2"],"status":"pending","revision":1,"version":1,"created_at":"2026-12-25T19:54:38.244661Z","opened_at":"2026-12-25T19:54:38.244661Z","expires_at":"2027-12-25T19:54:38.244661Z","rules":[{"name":"questions","timeout":31536000.0,"fingerprint":"223c692758eaa352","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T19:54:38.244661Z","votes":[],"met":false,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[],"announced":0,"channels":[],"settled_at":null,"settled_by":null,"reason":null,"answer":null,"stop_run":false}','req_4a9472c280f4d020b28e
waiting-question
ana
ana
support
ask_human
question
which order?
a1
b2
[[["ask_human", {"question": "which order?", "choices": ["a1", "b2"]}]]]','{"agent":"support","server":null,"tool":"ask_human","arguments":null,"omitted":[],"question":"Which order?","preview":null,"task":"[[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]","last_words":null}','pending
anyone','[]');
INSERT INTO "requests" VALUES('req_f9743238cb2a4f04dab4','waiting-edited','call_42b454f56fac58c4023c','approval','pending','support','refund','a5a2fe8ef3b01eb5806853be51d502fe1f7ff57f6f3ca8ae4c9a32c94b15379f','ana','ana','2026-12-25 19:54:38.367439','2027-12-25 19:54:38.367439',NULL,'refund(case="pair", amount=120.0)','{"id":"req_f9743238cb2a4f04dab4","run_id":"waiting-edited","call_id":"call_42b454f56fac58c4023c","kind":"approval","subject":"c964510254303c3316863e0ffd911065c1a22326436b61b653fe5543f455d35a","started_by":"ana","choices":null,"status":"pending","revision":2,"version":2,"created_at":"2026-12-25T19:54:38.367439Z","opened_at":"2026-12-25T19:54:38.367439Z","expires_at":"2027-12-25T19:54:38.367439Z","rules":[{"name":"pair","timeout":31536000.0,"fingerprint":"c36de3911ae975fa","reason":null,"approvers":["finance"],"quorum":2,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T19:54:38.367439Z","votes":["ben"],"met":false,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"approve-ben-1","action":"approve","by":"ben","role":"person","via":"api","at":"2026-12-25T19:54:38.410639Z","revision":2,"rules":["pair"],"edited":true,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}],"announced":0,"channels":[],"settled_at":null,"settled_by":null,"reason":null,"answer":null,"stop_run":false}','req_f9743238cb2a4f04dab4
waiting-edited
ana
ana
support
refund
[[["refund", {"case": "pair", "amount": 300}]]]
case pair
amount 120.0','{"agent":"support","server":null,"tool":"refund","arguments":{"case":"pair","amount":120.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]","last_words":null}','pending, with approval so far from ben
finance
edited','[{"revision":2,"cause":"edit","by":"ben","at":"2026-12-25T19:54:38.410639Z","since":1,"changes":[{"path":["amount"],"kind":"changed","before":300.0,"after":120.0}],"preview_before":null,"preview_after":null}]');
CREATE TABLE runs (
	id TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	status TEXT NOT NULL, 
	input TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	started_by TEXT, 
	opened_by TEXT, 
	output TEXT, 
	error TEXT, 
	stuck TEXT, 
	created_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('grant','support','completed','"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]"','aed1c3f8d4e2d45e129b73c5afb68558ecb6b6c12b32efe78c2d5ee74f1eaae3','ana','ana','"Refunded 2."',NULL,NULL,'2026-12-25 19:54:36.467821','2026-12-25 19:54:36.994214');
INSERT INTO "runs" VALUES('notice','support','completed','"[[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]"','b8539a1c86180c81bedb88baa80b263fa3bce2ca80e4017c1c202631c3ff6f3a','ana','ana','"Refunded 300."',NULL,NULL,'2026-12-25 19:54:37.079455','2026-12-25 19:54:37.428096');
INSERT INTO "runs" VALUES('failed','support','failed','"[\"fail\"]"','81a2b2b0ea0a3e58c32565cb14273686455d328eee7f8308d58069151f543c5b','ana','ana',NULL,'"The key is wrong."',NULL,'2026-12-25 19:54:37.530233','2026-12-25 19:54:37.568322');
INSERT INTO "runs" VALUES('unknown-outcome','support','completed','"[[[\"hang\", {}]]]"','642bf239c768cba2c7925107eaee5343a4151107e02192081b0bce15a16d2769','ana','ana','"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."',NULL,NULL,'2026-12-25 19:54:37.769938','2026-12-25 19:54:38.160078');
INSERT INTO "runs" VALUES('waiting-question','support','running','"[[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]"','2f2b3275a0aab5624dab4b17e4733b5d6f23ed553a4e10455076bff67fc2e3e8','ana','ana',NULL,NULL,NULL,'2026-12-25 19:54:38.218131',NULL);
INSERT INTO "runs" VALUES('waiting-edited','support','running','"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]"','b6220a20a3258772727610b9402843ffc6bfbb420d0b28e0e59ca60b9d17a14a','ana','ana',NULL,NULL,NULL,'2026-12-25 19:54:38.320624',NULL);
CREATE TABLE sayso_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT sayso_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sayso_version" VALUES('0002');
CREATE TABLE tokens (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	revoked_at DATETIME, 
	PRIMARY KEY (id)
);
INSERT INTO "tokens" VALUES('tok_42ed99d9b0d0','ana','e9150e773eb1d3ed839e303659bc5985b34c2a781ea7231c1ddf654522aedf77','2026-12-25 19:54:36.354814',NULL);
INSERT INTO "tokens" VALUES('tok_c57c4dfc1e86','backend','af539ac3671fd961a1f855ed68482cb6dd44ae152b34ed8f6ba9fc96eda3a528','2026-12-25 19:54:37.612801',NULL);
INSERT INTO "tokens" VALUES('tok_b10b9c6af48c','ben','497f35d9b8069699cb1d3c505232498644fa86d9d5911bb1196a20d17c8d1444','2026-12-25 19:54:38.405028',NULL);
CREATE TABLE turns (
	run_id TEXT NOT NULL, 
	step INTEGER NOT NULL, 
	messages TEXT NOT NULL, 
	secrets TEXT NOT NULL, 
	turn TEXT NOT NULL, 
	PRIMARY KEY (run_id, step)
);
INSERT INTO "turns" VALUES('grant',0,'[{"parts":[{"content":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","timestamp":"2026-12-25T19:54:36.533943Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"refund","args":{"case":"plain","amount":1},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T19:54:36.540065Z","request_timestamp":"2026-12-25T19:54:36.539793Z","duration":"PT0.000316S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_dd4715252f45b53d06e4","tool":"refund","summary":"refund(case=\"plain\", amount=1.0)","digest":"85f08e30a3dab92720641cd7a530e9e4f0857e2167b92ddde96174b3ccb0f35f","subject":"37eeed584a1f7bfb6e4a6bf6407d9d1a11ca546d10c31f65db16af9bf1719286","plan":"ask","reason":"Approval is needed under rule ''plain''.","asking":{"kind":"approval","subject":"37eeed584a1f7bfb6e4a6bf6407d9d1a11ca546d10c31f65db16af9bf1719286","summary":"refund(case=\"plain\", amount=1.0)","terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":null},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('grant',1,'[{"parts":[{"tool_name":"refund","content":"Refunded 1.","tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"metadata":null,"timestamp":"2026-12-25T19:54:36.888643Z","outcome":"success","retry":null,"answered_by":null,"part_kind":"tool-return"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"refund","args":{"case":"plain","amount":2},"tool_call_id":"call_1_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T19:54:36.889563Z","request_timestamp":"2026-12-25T19:54:36.889373Z","duration":"PT0.000218S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_a2aa4d3a798312638a46","tool":"refund","summary":"refund(case=\"plain\", amount=2.0)","digest":"a065aaf099a69a61c1056f49e4888170233da6de8b502abe6b2e76db280e0d4f","subject":"487e713aa82998745a5720fe97ac70f9ebd2c0d1f2cc51e7a4f4632b9fb5aac1","plan":"ask","reason":"Approval is needed under rule ''plain''.","asking":{"kind":"approval","subject":"487e713aa82998745a5720fe97ac70f9ebd2c0d1f2cc51e7a4f4632b9fb5aac1","summary":"refund(case=\"plain\", amount=2.0)","terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":null},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('grant',2,'[{"parts":[{"tool_name":"refund","content":"Refunded 2.","tool_call_id":"call_1_0","tool_kind":null,"ui_visibility":null,"metadata":null,"timestamp":"2026-12-25T19:54:36.992304Z","outcome":"success","retry":null,"answered_by":null,"part_kind":"tool-return"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"content":"Refunded 2.","id":null,"provider_name":null,"provider_details":null,"citations":null,"part_kind":"text"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T19:54:36.992954Z","request_timestamp":"2026-12-25T19:54:36.992786Z","duration":"PT0.000184S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[],"final":true,"said":"Refunded 2.","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('notice',0,'[{"parts":[{"content":"[[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]","timestamp":"2026-12-25T19:54:37.106556Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"refund","args":{"case":"told","amount":300},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T19:54:37.107328Z","request_timestamp":"2026-12-25T19:54:37.107162Z","duration":"PT0.000193S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_5cef2a7e0791e5313d4d","tool":"refund","summary":"refund(case=\"told\", amount=300.0)","digest":"3aee83d65eaab0e41a75b618f1db683b07bdcb48fabaaf597b93ffd20291f031","subject":"8d9d2c58ba0ebd48bde220ed25d3c5272088a89c302bfe146063ef003663e20f","plan":"ask","reason":"Approval is needed under rule ''told''.","asking":{"kind":"approval","subject":"8d9d2c58ba0ebd48bde220ed25d3c5272088a89c302bfe146063ef003663e20f","summary":"refund(case=\"told\", amount=300.0)","terms":[{"name":"told","timeout":31536000.0,"fingerprint":"29a57fa357a85d42","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":["hook"],"decider":null,"error":null}],"choices":null},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('notice',1,'[{"parts":[{"tool_name":"refund","content":"Refunded 300.","tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"metadata":null,"timestamp":"2026-12-25T19:54:37.425061Z","outcome":"success","retry":null,"answered_by":null,"part_kind":"tool-return"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"content":"Refunded 300.","id":null,"provider_name":null,"provider_details":null,"citations":null,"part_kind":"text"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T19:54:37.426795Z","request_timestamp":"2026-12-25T19:54:37.426644Z","duration":"PT0.000166S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[],"final":true,"said":"Refunded 300.","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('unknown-outcome',0,'[{"parts":[{"content":"[[[\"hang\", {}]]]","timestamp":"2026-12-25T19:54:37.802447Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"hang","args":{},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T19:54:37.803053Z","request_timestamp":"2026-12-25T19:54:37.802871Z","duration":"PT0.000211S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_3b14ef811be03591da93","tool":"hang","summary":"hang()","digest":"3000bda7e1eedbf49d020e4e4bbbe3c07d28e9bb20a85384780b4fe48013ea43","subject":"b692265b94e7f475283f0f79fe986a7303416f7ae041587f7a55199c2a5d002b","plan":"allow","reason":"The tool needs no approval.","asking":null,"read_only":false,"timeout":0.2}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('unknown-outcome',1,'[{"parts":[{"tool_name":"hang","content":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call.","tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"metadata":null,"timestamp":"2026-12-25T19:54:38.158387Z","outcome":"success","retry":null,"answered_by":null,"part_kind":"tool-return"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"content":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call.","id":null,"provider_name":null,"provider_details":null,"citations":null,"part_kind":"text"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T19:54:38.158993Z","request_timestamp":"2026-12-25T19:54:38.158802Z","duration":"PT0.000206S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[],"final":true,"said":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call.","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('waiting-question',0,'[{"parts":[{"content":"[[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]","timestamp":"2026-12-25T19:54:38.235315Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"ask_human","args":{"question":"Which order?","choices":["A1","B2"]},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T19:54:38.235807Z","request_timestamp":"2026-12-25T19:54:38.235675Z","duration":"PT0.000158S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_f1b7e74a30e27ce80005","tool":"ask_human","summary":"Which order?","digest":"cc39fd14b4b9746b60a0e6fd1359c65fd532b9ced31c1600cc0f179ed59b6c28","subject":"28f2833c8ad004e44e59c32512656c63857f57de17a1b62f2ebe503c34f1d436","plan":"question","reason":"","asking":{"kind":"question","subject":"28f2833c8ad004e44e59c32512656c63857f57de17a1b62f2ebe503c34f1d436","summary":"Which order?","terms":[{"name":"questions","timeout":31536000.0,"fingerprint":"223c692758eaa352","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":["A1","B2"]},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('waiting-edited',0,'[{"parts":[{"content":"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]","timestamp":"2026-12-25T19:54:38.353246Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"refund","args":{"case":"pair","amount":300},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T19:54:38.353676Z","request_timestamp":"2026-12-25T19:54:38.353558Z","duration":"PT0.000166S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_42b454f56fac58c4023c","tool":"refund","summary":"refund(case=\"pair\", amount=300.0)","digest":"a5a2fe8ef3b01eb5806853be51d502fe1f7ff57f6f3ca8ae4c9a32c94b15379f","subject":"839490f40e8c3dd3f9c9e2300f3616db4913132e5d465c08f3fa2ecbfd260fbf","plan":"ask","reason":"Approval is needed under rule ''pair''.","asking":{"kind":"approval","subject":"839490f40e8c3dd3f9c9e2300f3616db4913132e5d465c08f3fa2ecbfd260fbf","summary":"refund(case=\"pair\", amount=300.0)","terms":[{"name":"pair","timeout":31536000.0,"fingerprint":"c36de3911ae975fa","reason":null,"approvers":["finance"],"quorum":2,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":null},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
CREATE INDEX audience_by_run ON audience (run_id, name);
CREATE INDEX calls_by_age ON calls (created_at, id);
CREATE INDEX calls_by_run ON calls (run_id, step, position);
CREATE INDEX deliveries_by_request ON deliveries (request_id, channel);
CREATE INDEX deliveries_by_status ON deliveries (status);
CREATE INDEX events_by_request ON events (request_id, id);
CREATE INDEX events_by_run ON events (run_id, id);
CREATE INDEX executions_by_call ON executions (call_id);
CREATE INDEX grants_by_tool ON grants (agent, tool, run_id);
CREATE INDEX queue_by_name ON queue (name, expires_at, request_id);
CREATE INDEX requests_by_age ON requests (created_at, id);
CREATE INDEX requests_by_call ON requests (call_id);
CREATE INDEX requests_by_deadline ON requests (status, expires_at, id);
CREATE INDEX requests_by_digest ON requests (digest, created_at);
CREATE INDEX requests_by_run ON requests (run_id, status);
CREATE INDEX requests_by_settlement ON requests (settled_at, id);
CREATE INDEX runs_by_age ON runs (created_at, id);
CREATE INDEX runs_by_status ON runs (status, created_at, id);
CREATE UNIQUE INDEX tokens_by_hash ON tokens (hash);
CREATE INDEX requests_to_fill ON requests (id) WHERE revisions IS NULL;
COMMIT;
